"""Weaknesses by words and table cells, and shifts, on features whose contents are known."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import fisher_exact

import gen_testing
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.pooled_photos import PooledPhotos
from gen_testing.stats.proportions import one_sided_stratified
from gen_testing.weaknesses.confirming import find_weaknesses
from gen_testing.weaknesses.contents import mark_columns
from gen_testing.weaknesses.shifts import Change, Shift
from gen_testing.weaknesses.vocabulary import list_terms
from gen_testing.weaknesses.wording import describe_shift, describe_weakness
from gen_testing.weaknesses.words import match_words
from tests.support.helpers import candidates

NAMES = ["diving", "fishing", "racing"]
TERMS = list_terms(["a red tag"])
WORDS = [term.word for term in TERMS]
TEXTS = np.eye(len(TERMS), dtype=np.float32)


def draw(count, label, shows="", *, is_field=True, errors=0.05, **fields):
    """Describe some photos: what they show, and the share that is misread."""
    return [dict(label=label, shows=shows, is_field=is_field, errors=errors, **fields)] * count


def pool(described, seed=0, has_labels=False):
    rng = np.random.default_rng(seed)
    photos = []
    for number, each in enumerate(sorted(described, key=lambda each: each["is_field"])):
        noise = np.random.default_rng([seed, each.get("unit", number)])
        features = noise.uniform(0, 1, len(TERMS)).astype(np.float32)
        features[[WORDS.index(word) for word in each["shows"].split(",") if word]] = 2
        label = each["label"]
        photo = FieldPhoto(
            seed=number if each["is_field"] else None,
            file=str(number),
            sha256=each.get("sha256", str(number)),
            unit=each.get("unit", number),
            label=None if each["is_field"] and not has_labels else label,
            answers=[(label + (rng.random() < each["errors"])) % len(NAMES)],
            confidence=1,
            referee_class=each.get("seen", label),
            referee_probability=1,
            features=features,
            attributes=b"",
            columns=each.get("columns", {}),
            image=None,
        )
        photos.append(photo)
    words = match_words(np.stack([photo.features for photo in photos]), TERMS, TEXTS)
    return PooledPhotos(photos, words, NAMES)


def weaknesses(described, seed=0, is_trusted=True):
    pooled = pool(described, seed)
    field = [photo for photo in pooled.photos if photo.seed is not None]
    classes = [photo.referee_class if is_trusted else None for photo in field]
    samples = pooled.list_samples(classes, "By the referee.")
    found = find_weaknesses([stored.sample for stored in samples])
    return [
        describe_weakness(each, NAMES, samples[each.origin].noun, samples[each.origin].remark)
        for each in found
        if each.part.content
    ]


def shifts(described, seed=0, is_trusted=True, has_labels=False):
    found = pool(described, seed, has_labels).find_shifts(is_trusted=is_trusted)
    return [describe_shift(shift, NAMES, is_alone=len(found) == 1) for shift in found]


def usual(count=40):
    return [
        photo
        for is_field in (False, True)
        for label, shows in ((1, "on a lake"), (2, "asphalt"))
        for photo in draw(count, label, shows, is_field=is_field)
    ]


DIVING = draw(80, 0, "under water", is_field=False) + draw(80, 0, errors=0.7)


def test_own_words_come_first_and_no_word_occurs_twice():
    terms = list_terms([" Snow", "a  red tag", "A red tag", ""])
    assert [(term.word, term.is_own) for term in terms[:3]] == [
        ("snow", True),
        ("a red tag", True),
        ("under water", False),
    ]
    assert len({term.word for term in terms}) == len(terms) == len(list_terms()) + 1


def test_only_a_word_that_stands_out_fits_and_a_rival_place_rules_it_out():
    features = np.random.default_rng(0).uniform(0, 1, (2, len(TERMS))).astype(np.float32)
    features[:, WORDS.index("under water")] = 1.5
    features[1, WORDS.index("at a swimming pool")] = 3
    marks = match_words(features, TERMS, TEXTS).marks
    assert marks[:, WORDS.index("under water")].tolist() == [1, -1]
    assert (marks[:, 1:] > 0).sum() == 2


def test_a_missing_place_is_named_against_the_same_class():
    (found,) = weaknesses(usual() + DIVING)
    assert found["name"] == "Photos of diving that are not under water"
    assert found["description"].endswith(
        "of those that are under water. Field and labelled photos are counted together. By the "
        "referee."
    )
    assert found["contents"] == [{"word": "under water", "present": False}]
    assert found["rate"] == pytest.approx(0.7, abs=0.15)
    assert found["base_rate"] < 0.15


def test_without_trust_only_the_labelled_photos_have_errors():
    assert not weaknesses(usual() + DIVING, is_trusted=False)
    tagged = draw(80, 0, "a red tag", is_field=False, errors=0.8)
    (found,) = weaknesses(usual() + DIVING + tagged, is_trusted=False)
    assert found["name"].startswith("Labelled photos of diving that ")
    assert "referee" not in found["description"]


def test_a_word_of_several_classes_is_named_once_and_needs_no_labelled_photos():
    photos = [draw(40, n, "snow,ice", errors=0.6) + draw(80, n) for n in range(3)]
    (found,) = weaknesses([photo for of_class in photos for photo in of_class])
    assert {found["name"].lower(), *found["similar"]} == {
        "field photos that show snow",
        "field photos that show ice",
    }


def test_a_word_that_stands_for_a_weak_class_is_no_weakness():
    photos = usual() + draw(10, 1, "snow") + draw(10, 2, "snow")
    photos += draw(90, 0, "snow", errors=0.7) + draw(10, 0, errors=0.7)
    assert sum(bool(weaknesses(photos, seed)) for seed in range(20)) <= 1


@pytest.mark.parametrize(("word", "count"), [("fish", 0), ("nets", 1)])
def test_a_word_in_the_name_of_the_class_is_left_out(word, count):
    photos = draw(80, 1, word, is_field=False) + draw(80, 1, errors=0.7)
    assert len(weaknesses(photos)) == len(shifts(photos)) == count


def test_the_stratified_test_is_fishers_for_one_stratum_and_ignores_one_sided_strata():
    is_error = np.repeat([True, False, True, False, True], [7, 3, 2, 9, 20])
    is_inside = np.repeat([True, False, True], [10, 11, 20])
    strata = np.repeat([0, 1], [21, 20])
    expected = fisher_exact([[7, 3], [2, 9]], alternative="greater").pvalue
    assert one_sided_stratified(is_error, is_inside, strata) == pytest.approx(expected)


def test_ids_free_text_and_constants_are_no_contents_and_blank_cells_are_unknown():
    rows = [
        {"id": str(n), "note": f"seen on day {n}", "year": "2020", "site": "ab "[n % 3].strip()}
        for n in range(60)
    ]
    contents = mark_columns(rows)
    assert [item.phrase for item in contents.items] == ['whose site is "a"', 'whose site is "b"']
    assert contents.marks[:3, 0].tolist() == [1, -1, 0]


def test_the_end_of_a_measurement_is_named_with_its_bound():
    photos = [
        draw(1, n % 3, errors=0.7 if n >= 200 else 0.05, columns={"depth": str(n / 10)})[0]
        for n in range(300)
    ]
    found = weaknesses(photos)[0]
    assert found["name"] == "Field photos whose depth is at least 20"
    assert found["base"] == "of those whose depth is lower"


def test_a_shift_is_named_for_its_class_or_else_for_the_whole():
    photos = usual(10) + draw(30, 0, "under water", is_field=False) + draw(30, 0, "on ice,ice")
    (sentence,) = shifts(photos)
    assert sentence.startswith("Compared with the labelled photos, the field photos of diving ")
    assert sentence.endswith(" ice. They are less often under water.")
    assert sentence.count("ice") == 1
    (of_whole,) = shifts(photos, is_trusted=False)
    assert of_whole.endswith("are less often under water.") and "diving" not in of_whole
    assert shifts(photos, is_trusted=False, has_labels=True) == [sentence]


def test_classes_too_small_for_their_own_shifts_show_one_together():
    photos = [draw(4, n, is_field=False) + draw(4, n, "night") for n in range(3)]
    assert shifts([photo for of_class in photos for photo in of_class]) == [
        "Compared with the labelled photos, the field photos are more often taken at night."
    ]


def test_a_shift_says_each_verb_once():
    terms = {term.word: term for term in list_terms()}
    more = [Change(0, terms[word], True) for word in ("on ice", "nets", "at sea")]
    rows = np.arange(0)
    shift = Shift(0, [*more, Change(0, terms["grass"], False)], 1, rows, rows)
    assert describe_shift(shift, NAMES, is_alone=True).endswith(
        "are more often on ice or at sea, and more often show nets. They less often show grass."
    )


SAME = {
    "another balance": usual() + draw(200, 1, "on a lake"),
    "a burst": usual() + draw(40, 1, "snow", unit=10**6),
    "copies of one labelled file": [
        *usual(),
        *draw(1, 1, "snow", is_field=False, sha256="a"),
        *draw(40, 1, "snow", sha256="a"),
    ],
    "the referee's errors": [
        *usual(),
        *draw(30, 1, "snow", seen=2, is_field=False),
        *draw(30, 1, "snow", seen=2),
    ],
}


@pytest.mark.parametrize("case", SAME)
def test_more_of_the_same_is_no_shift(case):
    assert not any(shifts(SAME[case], seed, is_trusted=seed > 0) for seed in range(5))


def test_a_scan_names_the_camera_in_a_table_and_lists_only_its_finds():
    def classify(images):
        """Its lead is the brightness of the top rows, and shrinks in dim light."""
        lead = images[:, :, :2].mean(dim=(1, 2, 3)) - 0.5
        return 40 * lead[:, None] * images.new_tensor([-1, 1])

    rng = np.random.default_rng(0)
    with Path("table.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "camera"])
        for number in range(120):
            label = number % 2
            camera = "<b>old</b>" if number % 3 == 0 else "new"
            is_wrong = camera != "new" and number % 5 > 0
            pixels = rng.integers(0, 256, (16, 16, 3), np.uint8)
            pixels[:2] = 170 if label != is_wrong else 80
            Image.fromarray(pixels).save(f"{number}.png")
            writer.writerow([f"{number}.png", "ab"[label], camera])

    result = gen_testing.scan(classify, "table.csv", out="run", conditions="dim", referee="none")
    (found,) = [each for each in result.runs[0]["weaknesses"] if each.get("contents")]
    assert found["contents"] == [{"column": "camera", "value": "<b>old</b>"}]
    assert found["description"].endswith("against 0% of those with another camera.")
    old = {row["id"] for row in candidates("run") if int(Path(row["source_file"]).stem) % 3 == 0}
    assert old and set(found["finds"]) == old
    assert "<b>old</b>" not in Path("run/report.html").read_text()
