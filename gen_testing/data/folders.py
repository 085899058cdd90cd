"""Label image files by the folders that hold them."""

from collections import defaultdict
from typing import NamedTuple

from gen_testing.data.archives import Entry
from gen_testing.data.image_files import is_image_file
from gen_testing.data.splits import TEST, TRAIN, LabelledFile, note_left_out, split_named, words_of
from gen_testing.utils.log import note, warn

_MAX_SPLITS = 4
# Beside a split's name these make "seg_train" a split, while "toy train" may be a class.
_FILLER_WORDS = {
    "data",
    "dataset",
    "final",
    "image",
    "images",
    "img",
    "imgs",
    "input",
    "seg",
    "set",
}
_UNLIKELY_CLASSES = {"images", "imgs", "jpegimages", "annotations"}


class FolderLabels(NamedTuple):
    rows: list[LabelledFile]
    depths: dict[str, int]  # for each split, the part of a path that is the class
    guess: str = ""  # for the user, if these labels are used


def label_by_folder(pictures: list[Entry]) -> FolderLabels:
    """Read `class/...`, or `train/class/...` beside `test/class/...`, below any lone folders."""
    depth = _skip_lone_folders(pictures, 0)
    tops = _group(pictures, depth)
    splits = {top: split_named(top) or top for top in tops}
    if not _are_splits(tops, depth):
        if len(tops) < 2 or all(map(is_only_a_split_name, tops)):
            return FolderLabels([], {})
        rows = [LabelledFile("train", e, e.parts[depth]) for e in pictures if _is_below(e, depth)]
        nested = [t for t in tops if splits[t] in TRAIN and len(_group(tops[t], depth + 1)) > 1]
        guess = ""
        if nested:
            guess = (
                f"Note: the folder {nested[0]!r} was taken for a class. If it is the training "
                "split, name that folder as the data."
            )
        return FolderLabels(rows, {"train": depth}, guess)

    rows = []
    depths = {}
    classes = set[str]()
    for top in sorted(tops, key=lambda top: splits[top] not in TRAIN):
        depths[splits[top]] = _skip_lone_folders(tops[top], depth + 1, classes)
        by_class = _group(tops[top], depths[splits[top]])
        if splits[top] in TRAIN or not classes:
            if not by_class:
                continue
            classes |= by_class.keys()
        elif _have_no_class_in_common(set(by_class), classes):
            continue
        rows += [LabelledFile(splits[top], e, name) for name in by_class for e in by_class[name]]
    has_training_split = any(split in TRAIN for split in splits.values())
    if has_training_split and not any(row.split in TRAIN for row in rows):
        return FolderLabels([], {})
    return FolderLabels(sorted(rows, key=lambda row: row.entry.name), depths)


def note_folder_reading(labels: FolderLabels, entries: list[Entry]) -> None:
    """Log what was guessed and which files were left out."""
    used = {row.entry.name for row in labels.rows}
    depth = min(labels.depths.values(), default=0)
    unused = [entry for entry in entries if entry.name not in used]
    note_left_out([e.name for e in unused if is_image_file(e.name)], "in no class folder")
    note_left_out(
        [e.name for e in unused if _is_below(e, depth) and not is_image_file(e.name)],
        "not named as images",
    )
    if labels.guess:
        note(labels.guess)
    for name in sorted({row.label for row in labels.rows}):
        if name.lower() in _UNLIKELY_CLASSES:
            warn(
                f"the folder {name!r} was taken for a class. If it is not one, name the "
                "folder that holds the class folders, or a table of paths and labels."
            )


def _is_below(entry: Entry, depth: int) -> bool:
    """Return whether the part of its path at `depth` is a folder."""
    return entry.name.count("/") > depth


def _group(files: list[Entry], depth: int) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in files:
        if _is_below(entry, depth):
            groups[entry.parts[depth]].append(entry)
    return groups


def _skip_lone_folders(files: list[Entry], depth: int, classes: set[str] | None = None) -> int:
    """Return the depth below any single wrapper folders that are not among `classes`."""
    while all(_is_below(entry, depth + 1) for entry in files):
        tops = _group(files, depth)
        if len(tops) != 1 or tops.keys() & (classes or set()):
            break
        depth += 1
    return depth


def _are_splits(tops: dict[str, list[Entry]], depth: int) -> bool:
    """Return whether the top folders are splits. A class may also be called "train"."""
    below = {
        top: set(_group(files, _skip_lone_folders(files, depth + 1))) for top, files in tops.items()
    }
    if all(map(is_only_a_split_name, tops)):
        return any(len(folders) > 1 for folders in below.values()) or all(below.values())
    tests = [top for top in tops if split_named(top) in TEST]
    for top in tops:
        if split_named(top) not in TRAIN or len(below[top]) < 2:
            continue
        if any(below[top] & below[test] for test in tests):
            return True
        is_all_nested = all(_is_below(entry, depth + 1) for entry in tops[top])
        if tests and len(tops) <= _MAX_SPLITS and (is_all_nested or is_only_a_split_name(top)):
            return True
        if len(tops) <= 2 and is_all_nested and is_only_a_split_name(top):
            return True
    return False


def is_only_a_split_name(folder: str) -> bool:
    words = set(words_of(folder)) - _FILLER_WORDS
    return bool(words) and words <= {*TRAIN, *TEST}


def _have_no_class_in_common(some: set[str], others: set[str]) -> bool:
    return not {name.casefold() for name in some} & {name.casefold() for name in others}
