"""A class has one readable name, and a prediction the model's own label, in every command."""

import re
from pathlib import Path

import pytest
from timm.data.imagenet_info import ImageNetInfo

import gen_testing
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.utils.class_names import class_index, make_readable, name_labels, normalize_name
from gen_testing.utils.wordnet import read_imagenet
from tests.support import photos
from tests.support.helpers import candidates, query

BIRD = "crane (large long-necked wading bird)"
PAIRS = {
    ("American alligator", "platypus"),
    (BIRD, "crane (lifts and moves heavy objects)"),
    ("espresso", "cup"),
}
UNREADABLE = re.compile(r"n\d{8}(?!/)|another label|none of the classes")
FEED = {"preprocess": "0-1", "size": photos.SIZE, "fit": "stretch"}


def test_each_of_imagenets_classes_has_one_name_of_its_own():
    info = ImageNetInfo()
    ids, synonyms = read_imagenet()
    assert (list(ids), list(synonyms)) == (info.label_names(), info.label_descriptions())
    names = make_readable(ids)
    assert len(set(map(normalize_name, names))) == 1000
    assert max(map(len, names)) < 45
    assert make_readable(synonyms[:100]) == names[:100]
    assert names == name_labels(synonyms, 1000) == name_labels(ids, 1000)
    assert all(make_readable((ids[n],)) == (names[n],) for n in (0, 134, 264, 474, 517, 638, 639))
    assert (names[134], names[639]) == (BIRD, "maillot (tank suit)")


@pytest.mark.parametrize(
    ("names", "readable"),
    [
        (("n02085620-Chihuahua", "suit"), ("Chihuahua", "suit")),
        (("Washington, DC", "room (2)", "n99999999"), ("Washington, DC", "room (2)", "n99999999")),
        (("n07920052", "espresso"), ("espresso (strong black coffee brewed)", "espresso")),
    ],
)
def test_only_wordnets_names_change(names, readable):
    assert make_readable(names) == readable
    for spellings in (names, readable):
        assert [class_index(name, names) for name in spellings] == list(range(len(names)))


def test_labels_without_a_name_get_their_number_and_numbered_classes_their_label():
    assert name_labels((), 2) == ("label 0", "label 1")
    assert name_labels(("owl, strix", "", "2"), 3) == ("owl", "label 1", "label 2")
    options = ClassifierOptions(label_names=("stop", "yield", "slow"), labels=(1, -1, 0))
    assert options.name_classes(("2", "0")) == ("slow", "stop")
    assert options.name_classes(("b", "a")) == ("b", "a")


def test_wordnet_folders_are_named_by_every_command(capsys):
    model = photos.OnImageNet()
    data = photos.write(names=photos.WORDNET)
    flags = {"conditions": "dim", **FEED}
    gen_testing.scan(model, data, out="run", referee="none", limit=20, **flags)
    rows = candidates("run")
    assert {(row["class_name"], row["predicted_name"]) for row in rows} == PAIRS
    run = gen_testing.open_run("run")
    assert run.dataset().classes == run.data_names == list(photos.WORDNET)

    spellings = {"ada": run.class_names, "bo": photos.WORDNET}
    votes = [
        f'{row["id"]},{who},"{names[int(row["class"])]}"'
        for row in rows
        for who, names in spellings.items()
    ]
    Path("votes.csv").write_text("\n".join(["id,validator,answer", *votes]))
    gen_testing.import_votes("run", file="votes.csv")
    table = Path("run/candidates.csv")
    table.write_bytes(table.read_bytes().replace(b",espresso,", b",n07920052,"))  # as it once was
    report = gen_testing.report("run", offline=True)
    assert report.valid == len(rows) and candidates("run") == rows

    gen_testing.export("run", out="suite")
    replayed = gen_testing.replay("suite", model)
    table = gen_testing.open_suite("suite").to_pandas()
    assert {(row["class_name"], row["predicted_name"]) for row in replayed.results} == PAIRS
    assert set(zip(table.class_name, table.predicted_name, strict=True)) == PAIRS
    ranked = gen_testing.rank("run", classifier=model)
    assert {row["predicted_name"] for row in ranked.ranking} == {answer for _, answer in PAIRS}
    explained = gen_testing.explain("run", classifier=model, limit=1, mutants=10)
    assert "read as platypus" in str(explained)
    gen_testing.compare(model, photos.OnImageNet(darkness=0), data=data, out="compared", **flags)
    pages = [Path(name, "report.html").read_text("utf-8") for name in ("run", "compared")]
    assert all("platypus" in page for page in pages)
    for text in (*capsys.readouterr(), str(report), str(replayed), run._repr_html_(), *pages):
        assert not UNREADABLE.findall(text)

    query("run", "DELETE FROM model_labels")
    assert gen_testing.open_run("run")[0].predicted_name == "none of the classes"


def test_a_flag_takes_either_name():
    data = photos.write(names=photos.WORDNET)
    flags = {"conditions": "dim", "referee": "none", "limit": 4, **FEED}
    gen_testing.scan(photos.OnImageNet(), data, out="run", classes=f"n07920052,{BIRD}", **flags)
    assert gen_testing.open_run("run").settings.labels == [1, 2]
