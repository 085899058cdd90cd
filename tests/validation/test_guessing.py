"""Simulated guessers who see every earlier short list, and no image."""

import random
from collections import Counter, defaultdict

import pytest

from gen_testing.runs.votes import Item
from gen_testing.utils.short_list_groups import group_neighbours
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.questions import Questions
from tests.support.helpers import query, run_with_classes

CLASSES = 100  # which leaves two groups of two


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    names = [f"thing {number}" for number in range(CLASSES)]
    return run_with_classes(tmp_path_factory.mktemp("guessing") / "run", names, seeds="0-3")


def plant(run, pairs):
    """Give the run one candidate for each pair of an intended class and a prediction."""
    images = [row["image"] for row in query(run, "SELECT DISTINCT image FROM flips ORDER BY id")]
    ids = {row["image"]: row["id"] for row in query(run, "SELECT id, image FROM flips")}
    planted = dict(zip(images[: len(pairs)], pairs, strict=True))
    with open_annotations([run]) as annotations:
        store = annotations.runs[0].store
        with store.transaction(write=True):
            store.db.execute("UPDATE flips SET failed = 'ssim'")
            store.db.execute("DELETE FROM model_labels")
            for image, (label, predicted) in planted.items():
                if isinstance(predicted, str):
                    store.db.execute("INSERT INTO model_labels VALUES (?, ?)", (image, predicted))
                    predicted = -1
                update = "UPDATE flips SET failed = NULL, class = ?, predicted = ? WHERE id = ?"
                store.db.execute(update, (label, predicted, ids[image]))
            # As in a small scan, where the example of many a class is a candidate's source.
            for image, (label, _) in planted.items():
                update = """UPDATE flips SET source_image = (SELECT image FROM examples
                    WHERE class = ? AND role = 'example' AND class % 10 = 0) WHERE id = ?"""
                store.db.execute(update, (label, ids[image]))
    return planted


def list_turns(run, pairs):
    """Return each image's list, its pictures and its intended class."""
    planted = plant(run, pairs)
    with open_annotations([run]) as annotations:
        questions = Questions(annotations)
        turns = []
        for image, (label, predicted) in planted.items():
            options, other_labels = questions.ask(Item(image))
            assert len(set(options)) == 6 and label in options
            assert predicted in options or predicted in other_labels.values()
            turns.append((options, questions.examples.get_pictures(options), label))
    return turns


def measure_guessers(turns):
    """Return each guesser's share of hits. A guesser draws lots among its best options."""
    seen, together, last_seen, hits = Counter(), defaultdict(Counter), {}, Counter()
    for time, (options, pictures, intended) in enumerate(turns):
        scores = {
            "new name": [seen[n] == 0 for n in options],
            "commonest": [seen[n] for n in options],
            "latest": [last_seen.get(n, -1) for n in options],
            "co-occurring": [sum(together[n][m] for m in options if m != n) for n in options],
            "with many partners": [len(together[n]) for n in options],
            "with a picture": [picture is not None for picture in pictures],
            "a class": [n < CLASSES for n in options],
            "far from the others": [sum(abs(n - m) for m in options) for n in options],
            "high index": options,
        }
        scores |= {f"opposite of {name}": [-s for s in own] for name, own in scores.items()}
        scores |= {f"place {p}": [place == p for place in range(6)] for p in range(6)}
        for name, own in scores.items():
            best = [n for n, score in zip(options, own, strict=True) if score == max(own)]
            hits[name] += (intended in best) / len(best) / len(turns)
        for label in options:
            seen[label] += 1
            last_seen[label] = time
            together[label].update(options)
    return hits


def draw_pairs(photos, errors):
    rng = random.Random(0)
    classes = rng.sample(range(CLASSES), CLASSES)
    labels = {
        "one a class": classes,
        "long tail": rng.choices(classes, [1 / rank for rank in range(1, CLASSES + 1)], k=300),
        "several finds a photo": classes[:60] * 5,
    }[photos]
    rng.shuffle(labels)
    predict = {
        "one class": lambda label: 50 if label != 50 else 0,
        "the next class": lambda label: (label + 1) % CLASSES,
        "any class": lambda label: (label + rng.randrange(1, CLASSES)) % CLASSES,
        "other labels": lambda _: f"label {rng.randrange(20)}",
    }[errors]
    return [(label, predict(label)) for label in labels]


@pytest.mark.parametrize("errors", ["one class", "the next class", "any class", "other labels"])
@pytest.mark.parametrize("photos", ["one a class", "long tail", "several finds a photo"])
def test_no_guesser_beats_a_guess_between_two(run, photos, errors):
    turns = list_turns(run, draw_pairs(photos, errors))
    assert {name: share for name, share in measure_guessers(turns).items() if share > 0.5} == {}
    for options, pictures, _ in turns:
        of_classes = [picture for n, picture in zip(options, pictures, strict=True) if n < CLASSES]
        assert all(of_classes) or not any(pictures)


def test_the_lists_are_the_same_whichever_class_of_a_group_is_intended(run):
    groups = group_neighbours(range(CLASSES))
    assert Counter(map(len, set(groups.values()))) == {3: 32, 2: 2}
    pairs = draw_pairs("long tail", "any class")
    moved = [(groups[label][groups[label].index(label) - 1], other) for label, other in pairs]
    before = [options for options, _, _ in list_turns(run, pairs)]
    assert [options for options, _, _ in list_turns(run, moved)] == before
