"""Field photos as users have them, and the columns that describe photos."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import ImageFolder

from gen_testing import InputError
from gen_testing.data.columns import MAX_CELL_LENGTH, MAX_KEPT_COLUMNS
from gen_testing.data.field import label_field, open_field
from gen_testing.data.opening import open_collection
from gen_testing.data.options import ReadOptions

PETS = ("cat", "dog", "guinea pig")
DIGITS = ("0", "1", "2")
IMAGES = np.arange(3 * 16, dtype=np.uint8).reshape(3, 4, 4) * 5


def photos(*names):
    for name in names:
        path = Path("f", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), 99).save(path)


def table(text, name="table.csv"):
    photos("a.png", "b.png", "c.png")
    Path("f", name).write_text(text, "utf-8")
    return Path("f", name)


def read(data="f", classes=PETS, **keys):
    """Each photo's class and columns, as the second of two calls gives them."""
    options = ReadOptions(**keys)
    with open_field(data, options) as opened:
        assert {item.label for item in opened.items} == {None}
        labelled = label_field(label_field(opened, None, options), classes, options)
        assert all(map(labelled.is_readable, labelled.items))
    names = labelled.class_names
    return [(None if i.label is None else names[i.label], dict(i.columns)) for i in labelled.items]


def classes_of(*arguments, **keys):
    return [label for label, _ in read(*arguments, **keys)]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (PETS, {"": (None, None)}),
        (PETS, {"cat": ("cat", None)}),
        (PETS, {"2031/05": (None, "2031/05"), "2032/01": (None, "2032/01")}),
        (PETS, {"1": (None, "1"), "2": (None, "2")}),
        (PETS, {"0": ("cat", None), "1": ("dog", None), "2": ("guinea pig", None)}),
        (PETS, {"01-Cat": ("cat", None), "02_guinea_pig": ("guinea pig", None)}),
        (PETS, {"": (None, None), "dog": ("dog", None), "unsorted": (None, "unsorted")}),
        (PETS, {"oslo/cat": ("cat", "oslo"), "rome/dog/may": ("dog", "rome/may")}),
        (PETS, {"test": (None, "test"), "train/cat": ("cat", "train")}),
        (("bus", "train"), {"test": (None, "test"), "train": (None, "train")}),
        (("bus", "train"), {"bus": ("bus", None), "train": ("train", None)}),
        (
            ("hall", "sofa"),
            {"hall": (None, "hall"), "roof": (None, "roof"), "yard": (None, "yard")},
        ),
        (("C", "D"), {"C++": (None, "C++"), "C": ("C", None), "D": ("D", None)}),
        (DIGITS, {"1": (None, "1"), "2": (None, "2")}),
        (None, {"cam1": (None, "cam1"), "cam2": (None, "cam2")}),
        (None, {"2031-05-01": (None, "2031-05-01"), "2031-05-02": (None, "2031-05-02")}),
        (None, {"test/ash": ("ash", "test"), "train/oak": ("oak", "train")}),
    ],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_folders_are_labels_only_if_they_name_classes(classes, expected, is_packed):
    photos(*(Path(folder, "0.png") for folder in expected))
    data = shutil.make_archive("packed", "zip", ".", "f") if is_packed else "f"
    got = [(label, cells.get("folder")) for label, cells in read(data, classes)]
    assert got == list(expected.values())


def test_a_folder_that_names_no_class_is_reported(capsys):
    photos("bird/0.png", "cat/0.png", "dog/0.png")
    assert classes_of() == [None, "cat", "dog"]
    assert "in bird count as unlabelled" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path\na.png\nb.png\nc.png", [None] * 3),
        ("Photos of May\n\nFile name\na.png\nb.png\nc.png", [None] * 3),
        ("a.png\nb.png\nc.png", [None] * 3),
        ("path,camera\na.png,0\nb.png,1\nc.png,2", [None] * 3),
        ("path,level,tag\na.png,0,x\nb.png,1,x\nc.png,2,y", [None] * 3),
        ("path,flash,indoors\na.png,0,1\nb.png,1,0\nc.png,1,0", [None] * 3),
        ("path,prediction\na.png,cat\nb.png,dog\nc.png,cat", [None] * 3),
        ("a.png,0\nb.png,1\nc.png,2", [None] * 3),
        ("path,label\na.png,\nb.png,\nc.png,", [None] * 3),
        ("path,label\na.png,Cat\nb.png,\nc.png,Guinea_Pig", ["cat", None, "guinea pig"]),
        ("path,label\na.png,?\nb.png,dog\nc.png,N/A", [None, "dog", None]),
        ("path,label\na.png,1.0\nb.png,\nc.png,-1", ["dog", None, None]),
        ("path,category\na.png,indoors\nb.png,outdoors\nc.png,", [None] * 3),
        ("path,target\na.png,1\nb.png,0\nc.png,", ["dog", "cat", None]),
        ("path,tag\na.png,cat\nb.png,dog\nc.png,", ["cat", "dog", None]),
        ("a.png,north,cat\nb.png,south,dog\nc.png,north,", ["cat", "dog", None]),
        ("path,cat,dog\na.png,0,1\nb.png,0,0\nc.png,1,0", ["dog", None, "cat"]),
        ("path,cat,dog\na.png,0,1\nb.png,,\nc.png,,", ["dog", None, None]),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_only_a_column_of_labels_gives_labels(text, expected, is_named):
    path = table(text)
    assert classes_of(path if is_named else "f") == expected


def test_the_other_cells_become_columns():
    table("id,class_name,class_id,Camera,note\na,cat,0,north,\nb,dog,1,south,\x1b[32mwet\x1b[0m")
    assert read() == [
        ("cat", {"Camera": "north"}),
        ("dog", {"Camera": "south", "note": "wet"}),
        (None, {}),
    ]


def test_a_named_table_gives_all_the_labels():
    photos("cat/0.png", "dog/0.png")
    assert classes_of(table("path,label\ncat/0.png,cat\ndog/0.png,")) == ["cat", None]


def test_stated_columns_may_be_meant_for_the_labelled_data():
    path = table("file,animal,label\na.png,dog,cat\nb.png,cat,cat")
    assert read(path, label_column="animal")[0] == ("dog", {"label": "cat"})
    assert classes_of(path, label_column="pet", path_column="where") == [None] * 2
    rows = [{"image": image, "label": 1} for image in IMAGES]
    assert classes_of(rows, label_column="pet", path_column="where") == [None] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.png,cat\nb.png,bird", "'bird', which is none of the 3 classes"),
        ("path,label\na.png,1\nb.png,3", "'3', which is none"),
        ("path,label\na.png,cat\nb.png,1", "'1', which is none"),
        ("path,label\na.png,cat\na.png,dog", "row 3: a.png is 'dog' here"),
        ("path,label\na.png,cat\n,dog", "row 3: it has no path"),
    ],
)
def test_a_label_is_never_dropped_or_guessed(text, message):
    with pytest.raises(InputError, match=message):
        read(table(text))


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"photos": IMAGES}, [None] * 3),
        ({"images": IMAGES, "labels": [1, np.nan, -1]}, ["dog", None, None]),
        ({"x": IMAGES, "y": [0, 1, -1], "class_names": ["dog", "cat"]}, ["dog", "cat", None]),
        ({"x_train": IMAGES[:1], "y_train": [0], "x_test": IMAGES[1:]}, ["cat", None, None]),
    ],
)
def test_arrays(arrays, expected):
    np.savez("field.npz", **arrays)
    assert classes_of("field.npz") == expected


def test_python_data_sets():
    assert classes_of(list(IMAGES)) == [None] * 3
    assert classes_of(list(zip(IMAGES, [1, None, 0], strict=True))) == ["dog", None, "cat"]
    photos("oslo/0.png", "rome/0.png", "york/0.png")
    assert read(ImageFolder("f"))[1] == (None, {"folder": "rome"})
    assert read(ImageFolder("f"), ("york", "rome", "oslo"))[0] == ("oslo", {})


def test_columns_and_cells_are_limited():
    headings = ",".join(f"c{number}" for number in range(80))
    ((label, cells),) = read(table(f"path,{headings},label\na.png,{('x' * 500 + ',') * 80}dog"))
    assert label == "dog"
    assert list(cells.values()) == ["x" * MAX_CELL_LENGTH] * MAX_KEPT_COLUMNS


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("path,label,site\ncat/0.png,cat,oslo\ndog/0.png,dog,rome", "f/t.csv"),
        ("path,label,site\ncat/0.png,cat,oslo\ndog/0.png,dog,rome", "f"),
        ("path,site,label,class_id\ncat/0.png,oslo,old,0\ndog/0.png,rome,young,1", "f"),
        ("path,cat,dog,site\ncat/0.png,1,0,oslo\ndog/0.png,0,1,rome", "f/t.csv"),
        ("path,site\ncat/0.png,oslo\ndog/0.png,rome", "f"),
    ],
)
def test_labelled_photos_have_their_tables_other_columns(text, data):
    photos("cat/0.png", "dog/0.png")
    Path("f/t.csv").write_text(text, "utf-8")
    with open_collection(data) as labelled:
        assert [i.columns for i in labelled.items] == [(("site", "oslo"),), (("site", "rome"),)]
