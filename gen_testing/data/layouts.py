"""Which image file has which class: by its folder, by dataset.json, or by a table."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from gen_testing.data.dataset import Listing, Listings, Split
from gen_testing.data.pictures import is_picture
from gen_testing.data.trees import Entry
from gen_testing.errors import InputError, one_line
from gen_testing.progress import note
from gen_testing.sheets import MAX_MIB, folded, read_rows

_TRAIN = ("train", "training", "trainset")
_TEST = ("test", "testing", "testset", "val", "valid", "validation", "dev")
_MOST_SPLITS = 4
_COLUMNS = {
    "path": (
        *("file", "filename", "file name", "file_name", "filepath", "file_path", "image"),
        *("image_path", "image path", "img", "img_path", "image_name", "image_id", "id"),
    ),
    "label": ("class", "class name", "class_name", "classname", "category", "target", "labels"),
    "split": ("set", "subset"),
}

Row = tuple[str, Entry, str]  # the name of a split, a file and its label


def list_folders(entries: list[Entry]) -> Listings:
    """`class/...`, or `train/class/...` beside `test/class/...`, below any lone folders."""
    files = [entry for entry in entries if is_picture(entry.name)]
    depth = 0
    while len(tops := _folders(files, depth)) == 1 and all(len(e.parts) > depth + 1 for e in files):
        depth += 1
    # A class may be called train, too. Then its images lie directly in it.
    has_splits = (
        any(_split_word(e.parts[depth]) in _TRAIN for e in files if len(e.parts) > depth + 2)
        and len(tops) <= _MOST_SPLITS
    )
    depth += has_splits
    inside = [entry for entry in files if len(entry.parts) > depth + 1]
    _mention([e.name for e in files if len(e.parts) <= depth + 1], "in no class folder")
    _mention(
        [e.name for e in entries if len(e.parts) > depth + 1 and not is_picture(e.name)],
        "not named as images",
    )
    return _by_split(
        (_split_word(entry.parts[depth - 1]) if has_splits else "train", entry, entry.parts[depth])
        for entry in inside
    )


def names_a_split(folder: str) -> bool:
    return _split_word(folder.rpartition("/")[2]) in _TRAIN + _TEST


def _split_word(folder: str) -> str:
    """seg_train and train_images are both train."""
    words = re.split(r"[\W_]+", folded(folder))
    return next((word for word in words if word in _TRAIN + _TEST), folder)


def _folders(files: list[Entry], depth: int) -> set[str]:
    return {entry.parts[depth] for entry in files if len(entry.parts) > depth + 1}


def list_nvidia(root: Path, entries: list[Entry]) -> Listings:
    """dataset.json holds {"labels": [[file, class], ...]}, with files relative to itself."""
    index = next((entry for entry in entries if entry.base == "dataset.json"), None)
    if index is None:
        return {}
    try:
        with index.open() as file:
            pairs = json.loads(file.read(MAX_MIB * 2**20))["labels"]
        if pairs is None:
            raise InputError(
                f"{root} has no labels in its dataset.json. Make it again from class folders."
            )
        labels = {str(name): str(int(label)) for name, label in pairs}
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        raise InputError(
            f"{root}: dataset.json is not in NVIDIA's format ({one_line(error)}). It must hold "
            '{"labels": [[file, class number], ...]}, or be removed.'
        ) from error
    by_name, folder = {entry.name: entry for entry in entries}, index.name[: -len(index.base)]
    return _by_split(
        ("train", by_name.get(folder + name) or missing(name), label)
        for name, label in labels.items()
    )


def list_table(table: Path, find: Callable[[str], Entry], name: object = None) -> Listings:
    """A CSV file with the columns path and label, and perhaps split."""
    rows: dict[str, Row] = {}
    for number, row in read_rows(table, ("path", "label"), ("split",), _COLUMNS):
        if not row["path"] or not row["label"]:
            lacking = "label" if row["path"] else "path"
            raise InputError(f"{name or table}, row {number}: it has no {lacking}. Add one.")
        entry, split = (
            find(row["path"].replace("\\", "/")),
            _split_word(row.get("split") or "train"),
        )
        if split not in _TRAIN + _TEST:
            raise InputError(
                f"{name or table}, row {number}: the split is {split!r}. Write train or test."
            )
        earlier = rows.setdefault(entry.name, (split, entry, row["label"]))[2]
        if folded(earlier) != folded(row["label"]):
            raise InputError(
                f"{name or table}, row {number}: {row['path']} is {row['label']!r} here, and "
                f"{earlier!r} further up. Give each image one label."
            )
    spellings: dict[str, str] = {}  # Cat and cat are one class, spelled as it first was
    return _by_split(
        (split, entry, spellings.setdefault(folded(label), label.removesuffix(".0")))
        for split, entry, label in rows.values()
    )


def finder(entries: list[Entry], folder: str = "") -> Callable[[str], Entry]:
    """Finds a file by its path in `folder`, or else by a name or stem that is unique."""
    exact, loose = {entry.name: entry for entry in entries}, defaultdict(list)
    for entry in entries:
        if is_picture(entry.name):
            for key in {folded(entry.name), entry.base, entry.base.rpartition(".")[0]}:
                loose[key].append(entry)

    def find(name: str) -> Entry:
        path = folder + name.removeprefix("./")
        near = loose.get(folded(path)) or loose.get(name.lower(), [])
        return exact.get(path) or (near[0] if len(near) == 1 else missing(name))

    return find


def missing(name: str) -> Entry:
    def refuse() -> None:
        raise FileNotFoundError(name)

    return Entry(name, refuse)  # type: ignore[arg-type]


def _by_split(rows: Iterable[Row]) -> Listings:
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[folded(row[0])].append(row)
    found: Listings = {}
    splits: dict[Split, tuple[str, ...]] = {"train": _TRAIN, "test": _TEST}
    for split, words in splits.items():
        if word := next((word for word in words if word in groups), None):
            _, files, labels = zip(*groups.pop(word), strict=True)
            found[split] = Listing(files, labels)
    _mention([row[1].name for rows in groups.values() for row in rows], "in a further split")
    return found


def _mention(names: list[str], reason: str) -> None:
    if names:
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        note(f"Left out, as {reason}: {', '.join(names[:3])}{more}.")
