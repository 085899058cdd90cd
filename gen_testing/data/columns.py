"""Choose the columns of a label table, and read the labels and splits in them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import click

from gen_testing.data.dataset import Cells
from gen_testing.data.options import option_name
from gen_testing.data.splits import split_named
from gen_testing.data.table_files import LabelTable
from gen_testing.errors import InputError
from gen_testing.utils.csv_tables import normalize_cell
from gen_testing.utils.log import note

Row = tuple[int, list[str]]  # its number and its cells

MAX_KEPT_COLUMNS = 50  # of each table, beside the path and the label
MAX_CELL_LENGTH = 200

# Names are compared without case, spaces and punctuation. The earlier ones are preferred.
PATH_COLUMNS = (
    *("path", "file", "filename", "filepath", "image", "imagepath", "img", "imgpath", "imagename"),
    *("imageid", "id", "filepaths", "filenames", "paths", "images", "imagefile", "imagefilename"),
    *("imgname", "imgid", "fname", "fileid", "idcode", "isicid", "imageindex", "photo", "picture"),
    "name",
)
_PLAIN_LABEL_COLUMNS = ("label", "class", "classname", "category", "target", "labels")
# None of these is preferred to another, so two that disagree are refused.
_OTHER_LABEL_COLUMNS = (
    *("labelname", "categoryname", "classlabel", "classes", "classid", "classindex", "classidx"),
    *("labelid", "categoryid", "groundtruth", "truelabel", "gt", "diagnosis", "dx", "level"),
    *("grade", "breed", "species", "emotion", "digit", "tag", "y"),
)
LABEL_COLUMNS = _PLAIN_LABEL_COLUMNS + _OTHER_LABEL_COLUMNS
_SPLIT_COLUMNS = ("split", "set", "subset")
_POSSIBLE_SPLIT_COLUMNS = ("usage", "partition", "phase", "dataset", "datasplit")
_INTEGER = re.compile(r"-?[0-9]+")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # to ASCII
_FLOAT = re.compile(r"-?[0-9]{1,15}\.[0-9]+([eE][-+][0-9]{1,2})?")


class NoLabelsError(InputError):
    """The table holds no labels for the images, as far as can be told."""


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize_cell(name))


def find_columns(table: LabelTable, names: Sequence[str]) -> list[int]:
    """Return the indices of the columns that have one of `names`, in the order of `names`."""
    keys = list(map(column_key, table.header))
    places = [keys.index(name) for name in names if name in keys]
    header = list(map(normalize_cell, table.header))
    if places and header.count(header[places[0]]) > 1:
        name = table.header[places[0]]
        raise InputError(f"{table.name} has two columns called {name!r}. Keep one.")
    return places


def find_named_column(table: LabelTable, name: str, key: str) -> int:
    """Return the index of the column that the option `key` gives by name or number."""
    for normalize in (normalize_cell, column_key):
        header = list(map(normalize, table.header))
        if normalize(name) in header:
            return header.index(normalize(name))
    if re.fullmatch("[0-9]{1,9}", name) and 1 <= int(name) <= len(table.header):
        return int(name) - 1
    raise missing_column_error(table, name, key)


def missing_column_error(table: LabelTable, name: str, key: str) -> NoLabelsError:
    more = " and others" if len(table.header) > 12 else ""
    shown = ", ".join(repr(column[:40]) for column in table.header[:12])
    return NoLabelsError(
        f"{table.name} has no column called {name!r}, only {shown}{more}. Name the right one as "
        f"{option_name(key)}."
    )


def choose_label_column(table: LabelTable, rows: Sequence[Row]) -> int | None:
    """Return the column with a usual name for labels, and report any other that disagrees."""
    places = find_columns(table, LABEL_COLUMNS)
    if "x" in map(column_key, table.header):  # then y is a coordinate
        places = [at for at in places if column_key(table.header[at]) != "y"]
    if not places:
        return None
    for other in places[1:]:
        if _say_the_same(rows, places[0], other):
            continue
        first = table.header[places[0]]
        second = table.header[other]
        if column_key(first) not in _PLAIN_LABEL_COLUMNS:
            raise InputError(
                f"{table.name} has the columns {first!r} and {second!r}, and either may hold the "
                f"labels. Name one as {option_name('label_column')}."
            )
        note(
            f"Note: the labels of {table.name} were taken from its column {first!r}, not from "
            f"{second!r}. To change that, set {option_name('label_column')}."
        )
        break
    return places[0]


def find_label_copies(table: LabelTable, rows: Sequence[Row], label_at: int) -> list[int]:
    """Return the column of labels, and those that repeat it, as class_id does class_name."""
    keys = list(map(column_key, table.header))
    others = [at for at, key in enumerate(keys) if key in LABEL_COLUMNS and at != label_at]
    return [label_at, *(at for at in others if _say_the_same(rows, label_at, at))]


def _say_the_same(rows: Sequence[Row], first: int, second: int) -> bool:
    pairs = {(cells[first], cells[second]) for _, cells in rows}
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def read_one_hot(table: LabelTable, rows: Sequence[Row]) -> tuple[list[str], list[str]] | None:
    """Return each row's class ("" for none) and the class order, or None if not one-hot."""
    marks = {text: as_mark(text) for text in {cell for _, cells in rows for cell in cells}}
    places = [
        at
        for at, name in enumerate(table.header)
        if name and 2 * sum(marks[cells[at]] is not None for _, cells in rows) > len(rows)
    ]
    marked = [[table.header[at] for at in places if marks[cells[at]]] for _, cells in rows]
    if len(places) < 2 or 2 * sum(map(bool, marked)) <= len(rows):
        return None
    for number, cells in rows:
        for at in places:
            if marks[cells[at]] is None:
                raise InputError(
                    f"{table.name}, row {number}: {table.header[at]!r} is {cells[at][:50]!r}. "
                    "Write 1 under the image's class, and 0 under the others."
                )
    for (number, _), names in zip(rows, marked, strict=True):
        if len(names) > 1:
            raise InputError(
                f"{table.name}, row {number}: both {names[0]!r} and {names[1]!r} are marked, but "
                "an image can have only one class. Mark one, or name one column of 0 and 1 as "
                f"{option_name('label_column')}."
            )
    # Roboflow has a column for the images that have no label.
    labels = [names[0] if names and names[0] != "Unlabeled" else "" for names in marked]
    return labels, [table.header[at] for at in places]


def as_mark(cell: str) -> bool | None:
    """Parse 1 as True and 0 as False, in any spelling. Return None for anything else."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return {"false": False, "true": True}.get(cell.lower())


def read_splits(table: LabelTable, rows: Sequence[Row]) -> list[str | None]:
    """Return the split that each row names, if the table has a column for that."""
    for at in find_columns(table, _SPLIT_COLUMNS + _POSSIBLE_SPLIT_COLUMNS):
        splits = {text: split_named(text) for text in {cells[at] for _, cells in rows}}
        unknown = next((row for row in rows if row[1][at] and not splits[row[1][at]]), None)
        if unknown is None:
            return [splits[cells[at]] or "train" for _, cells in rows]
        if column_key(table.header[at]) in _SPLIT_COLUMNS:
            raise InputError(
                f"{table.name}, row {unknown[0]}: the split is {unknown[1][at]!r}. Write train or "
                "test."
            )
    return [None] * len(rows)


def name_other_columns(table: LabelTable, used: Collection[int]) -> dict[int, str]:
    """Return the headings of the first columns that are not in `used`, by their indices."""
    others = [at for at, heading in enumerate(table.header) if heading and at not in used]
    prefix = "" if table.has_header else "column "
    return {at: prefix + table.header[at] for at in others[:MAX_KEPT_COLUMNS]}


def keep_cells(cells: Iterable[tuple[str, str]]) -> Cells:
    """Return the first cell under each heading that is not blank, cut to the limit."""
    kept: dict[str, str] = {}
    for heading, cell in cells:
        if cell:
            kept.setdefault(_shorten(heading), _shorten(cell))
    return tuple(kept.items())


def _shorten(text: str) -> str:
    if not text.isprintable():
        text = _tidy(text).encode(errors="backslashreplace").decode()
    return text[:MAX_CELL_LENGTH]


def _tidy(text: str) -> str:
    visible = "".join(filter(_is_visible_or_space, click.unstyle(text)))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def _is_visible_or_space(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) not in ("Cc", "Cf")


def clean_labels(labels: Sequence[str]) -> list[str]:
    """Remove invisible differences. Case counts, as it does in the names of folders."""
    cleaned = {label: _tidy(label) for label in set(labels)}
    # A label typed in full-width letters, or with a full stop, is the plain one if both occur.
    spellings = set(cleaned.values())
    for label, clean in cleaned.items():
        plain = clean.translate(_FULL_WIDTH).removesuffix(".")
        if plain and plain in spellings:
            cleaned[label] = plain
    # pandas writes 3 as 3.0 once a column has had an empty cell, and NumPy as 3.000e+00.
    floats = {label: float(clean) for label, clean in cleaned.items() if _FLOAT.fullmatch(clean)}
    others = (clean for label, clean in cleaned.items() if clean and label not in floats)
    if all(map(_INTEGER.fullmatch, others)) and all(map(float.is_integer, floats.values())):
        cleaned |= {label: str(int(value)) for label, value in floats.items()}
    return [cleaned[label] for label in labels]
