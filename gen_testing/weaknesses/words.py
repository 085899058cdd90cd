"""Decide which words fit which photos, from the features of an image-text model.

Such a model's similarities have no fixed zero: every word is nearer to some photos than to others.
So each photo's similarities are standardized over the vocabulary, and a word fits only if it
stands out, also against the other words of its topic. No other photo plays a part in that.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gen_testing.weaknesses.contents import Content, Contents, Marks
from gen_testing.weaknesses.vocabulary import OWN, Term

Floats = NDArray[np.float32]

# In standard deviations of a photo's similarities.
_FITS = 2.0
_OWN_FITS = 1.75  # the user has a reason for the word
_LACKS = 1.25
_BELOW_BEST = 0.5  # of its topic, for a word that fits
_ABOVE_TOPIC = 1.2  # since words of one topic share most of their sentence
_OUTDONE = 1.0  # a word that is so far below the best of its topic is lacking, if only one can fit
_EXCLUSIVE_TOPICS = ("place", "background")
_FILLERS = frozenset(("a", "an", "the", "at", "in", "on", "of", "and", "from", "with"))


class Words(NamedTuple):
    """Each array is photos × terms."""

    terms: Sequence[Term]
    scores: Floats
    marks: Marks

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Words":
        return Words(self.terms, self.scores[rows], self.marks[rows])

    def without_class_names(self, labels: NDArray[np.int64], names: Sequence[str]) -> "Words":
        """Unmark each word for the classes whose name has it, as "fishing" has "fish"."""
        marks = self.marks.copy()
        stems = [list_stems(term.word) for term in self.terms]
        for label in np.unique(labels[labels >= 0]).tolist():
            name = list_stems(names[label])
            repeated = [place for place, word in enumerate(stems) if word and word <= name]
            marks[np.ix_(labels == label, repeated)] = 0
        return self._replace(marks=marks)

    def to_contents(self) -> Contents:
        items = [
            Content(place, f"that {term.present}", f"that {term.absent}", word=term.word)
            for place, term in enumerate(self.terms)
        ]
        return Contents(items, self.marks)


def match_words(photos: Floats, terms: Sequence[Term], texts: Floats) -> Words:
    """`photos` and `texts` are unit vectors, with a row of `texts` for each term."""
    by_topic = defaultdict(list)
    for place, term in enumerate(terms):
        by_topic[term.topic].append(place)
    similarities = photos @ texts.T
    usual = similarities[:, [term.topic != OWN for term in terms]]
    scores = similarities - usual.mean(axis=1, keepdims=True)
    scores /= usual.std(axis=1, keepdims=True) + 1e-9

    fits = scores >= _FITS
    lacks = scores < _LACKS
    for topic, places in by_topic.items():
        of_topic = scores[:, places]
        below_best = of_topic.max(axis=1, keepdims=True) - of_topic
        above_topic = of_topic - of_topic.mean(axis=1, keepdims=True)
        fits[:, places] &= (below_best <= _BELOW_BEST) & (above_topic >= _ABOVE_TOPIC)
        if topic in _EXCLUSIVE_TOPICS:
            lacks[:, places] |= below_best > _OUTDONE
    own = by_topic[OWN]
    fits[:, own] = scores[:, own] >= _OWN_FITS
    return Words(terms, scores, fits.astype(np.int8) - lacks)


def list_stems(phrase: str) -> frozenset[str]:
    """Return its words without their endings, and without articles and prepositions."""
    words = set(re.findall(r"[^\W_]+", phrase.casefold())) - _FILLERS
    return frozenset(re.sub(r"(?<=...)(ing|es|s|e)$", "", word) for word in words)
