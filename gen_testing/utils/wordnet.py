"""WordNet's names for ImageNet's classes.

They are read from timm's files, since importing timm takes seconds, and a report needs no torch.
"""

import re
import textwrap
from functools import cache
from importlib.util import find_spec
from pathlib import Path

IMAGENET_LABELS = 1000
WORDNET_ID = re.compile(r"n\d{8}(?!\d)", re.IGNORECASE)

_MAX_SENSE = 32  # characters


@cache
def read_imagenet() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the WordNet ids and the names of ImageNet's 1,000 labels."""
    ids = tuple(_read_file("imagenet_synsets.txt").split())
    return ids, tuple(read_synonyms()[each] for each in ids)


@cache
def read_synonyms() -> dict[str, str]:
    """Return the names of each of ImageNet's 21,000 classes, with commas between them."""
    return _read_table("imagenet_synset_to_lemma.txt")


def describe_sense(wordnet_id: str) -> str:
    """Return a few words that tell a class from another of the same name."""
    _, *others = read_synonyms()[wordnet_id].split(", ")
    if others:
        return others[0]
    definition = _read_table("imagenet_synset_to_definition.txt")[wordnet_id]
    start = textwrap.shorten(re.split("[;:(]", definition)[0], _MAX_SENSE, placeholder="")
    return re.sub(r"( (a|an|and|by|for|in|is|of|or|that|the|to|with))+$", "", start)


@cache
def _read_table(name: str) -> dict[str, str]:
    return dict(line.split("\t", 1) for line in _read_file(name).splitlines())


def _read_file(name: str) -> str:
    timm = find_spec("timm")
    assert timm is not None and timm.origin is not None
    return (Path(timm.origin).parent / "data" / "_info" / name).read_text(encoding="utf-8")
