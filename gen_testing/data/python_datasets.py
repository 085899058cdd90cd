"""List a map-style Python data set, such as torchvision's or Hugging Face's.

Labels come from `targets` or `labels` where there are any, and otherwise every row is read once.
Rows whose label is None or −1 are left out, unless no row has a label. Class names follow a
`target_transform` that only reorders them. The images of an ImageFolder are named by their files,
unless a step of its transform is kept. Other images are named by their rows.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from gen_testing.data.archives import Entry, file_entry
from gen_testing.data.classes import match_names, sort_class_names
from gen_testing.data.image_files import UnreadableError
from gen_testing.data.options import ReadOptions
from gen_testing.data.python_images import (
    Label,
    LazyImage,
    RowReader,
    find_keys,
    parse_label,
)
from gen_testing.data.transforms import Stripped, has_transform, strip_transform
from gen_testing.errors import InputError
from gen_testing.utils.formatting import list_some
from gen_testing.utils.log import note, warn
from gen_testing.utils.progress import progress

_LABEL_LISTS = ("targets", "labels", "_labels", "y")
_FILE_LOADERS = ("default_loader", "pil_loader", "decode_image", "read_image", "open")


class IndexedDataSet(Protocol):
    """Rows of an image and its label, as pairs or as dicts."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class DatasetListing(NamedTuple):
    """A data set's rows, in its order.

    Attributes:
        labels: For each row, an index into `names`, or without those a name or a number as text.
        feed: What its transform says of the classifier's input, as keys of `[classifier]`.
    """

    images: list[Entry | LazyImage]
    labels: list[str | None]
    names: tuple[str, ...] | None
    feed: Mapping[str, Any]


class _Part(NamedTuple):
    """The wanted rows of one data set that is neither a Subset nor a ConcatDataset."""

    images: Mapping[int, Entry | LazyImage]
    labels: Mapping[int, Label]
    names: tuple[str, ...]
    stripped: Stripped


def check_dataset(data: Any, argument: str = "data") -> None:
    """Stop unless this is a map-style data set with some rows. None of them is read."""
    if _is_a(data, "DataLoader"):
        fix = "Pass its data set, `loader.dataset`."
    elif _is_a(data, "DatasetDict", "IterableDatasetDict"):
        fix = f"Pass one of its splits, such as {argument}[{next(reversed(data), 'test')!r}]."
    elif _is_a(data, "DataFrame", "Series"):
        fix = "Pass list(zip(paths, labels)) from its columns, or save it as CSV and name that."
    elif hasattr(data, "dtype") and np.ndim(data) > 0:
        fix = "Pass list(zip(images, labels)), or list(images) if they have no labels."
    elif _is_a(data, "IterableDataset") or hasattr(data, "__next__"):
        fix = "It cannot be read in any order. Pass some of it, as list(islice(rows, 1000))."
    elif isinstance(data, Mapping | bytes) or not hasattr(data, "__getitem__"):
        fix = "Pass a path, or a data set of (image, label) pairs such as an ImageFolder."
    elif not hasattr(data, "__len__"):
        fix = "Give it a __len__."
    elif len(data) == 0:
        fix = "It is empty. Pass one with images."
    else:
        return
    raise InputError(f"`{argument}` is of type {type(data).__name__}. {fix}")


def name_dataset(data: Any) -> str:
    """Return a short name: that of an ImageFolder's folder, or else of the data set's class."""
    while _reads_as(data, "Subset"):
        data = data.dataset
    if _reads_as(data, "DatasetFolder"):
        return Path(data.root).absolute().name
    return type(data).__name__


def is_image_folder(data: Any) -> bool:
    """Return whether all its labels are the names of folders."""
    bases = {id(base): base for base, _ in _locate(data)}
    return all(_reads_as(base, "DatasetFolder") for base in bases.values())


def list_dataset(
    data: IndexedDataSet, options: ReadOptions, *, with_labels: bool
) -> DatasetListing:
    """List the rows. Their images are read only if nothing else tells the labels."""
    places = _locate(data)
    bases = {id(base): base for base, _ in places}
    rows = defaultdict(list)
    for base, row in places:
        rows[id(base)].append(row)
    roots = [Path(b.root).absolute() for b in bases.values() if _reads_as(b, "DatasetFolder")]
    root = Path(os.path.commonpath(roots)) if roots else Path()
    parts = {
        key: _list_part(base, rows[key], root, options, with_labels=with_labels)
        for key, base in bases.items()
    }

    left_out = dict.fromkeys(name for part in parts.values() for name in part.stripped.left_out)
    if left_out:
        note(
            f"Note: the images are read without {list_some(list(left_out))} of the data set's "
            "transform, since a test needs them unaugmented and unnormalised."
        )
    feeds = [part.stripped.feed for part in parts.values()]
    feed = feeds[0] if all(each == feeds[0] for each in feeds) else {}
    images = [parts[id(base)].images[row] for base, row in places]
    orders = {part.names for part in parts.values() if part.names}
    common = min(orders) if len(orders) == 1 else ()  # also for the parts that only have numbers
    labels = [_name_label(parts[id(base)], row, common) for base, row in places]
    names = common
    if not common or list(common) == sorted(common):  # then they are sorted as a path's are
        names = sort_class_names({name for order in orders for name in order})
    if names or set(labels) != {"-1", "1"}:  # some data sets number their two classes so
        labels = [None if label == "-1" else label for label in labels]
    if not names:
        return DatasetListing(images, labels, None, feed)
    index = match_names({label for label in labels if label is not None}, names)
    if index is None:
        raise InputError(
            f"Some parts of the data set have the classes {list_some(names)}, and others have "
            "labels that are not among them. Give all parts the same `classes`."
        )
    labels = [None if label is None else str(index[label]) for label in labels]
    return DatasetListing(images, labels, names, feed)


def _is_a(data: object, *class_names: str) -> bool:
    """Check a type by its name, so that its library need not be imported."""
    return any(kind.__name__ in class_names for kind in type(data).__mro__)


def _reads_as(data: object, class_name: str) -> bool:
    """Return whether it has that class's own `__getitem__`."""
    method = getattr(type(data), "__getitem__", None)
    is_torch = getattr(method, "__module__", "").startswith(("torch.", "torchvision."))
    return is_torch and getattr(method, "__qualname__", "") == f"{class_name}.__getitem__"


def _locate(data: Any) -> list[tuple[Any, int]]:
    """Return for each row the data set that holds it, and its number there."""
    if _reads_as(data, "ConcatDataset"):
        return [place for part in data.datasets for place in _locate(part)]
    if not _reads_as(data, "Subset"):
        return [(data, row) for row in range(len(data))]
    places = _locate(data.dataset)
    try:
        return [places[int(row)] for row in data.indices]
    except IndexError:
        raise InputError(
            f"The Subset has an index beyond the {len(places):,} rows of its data set. Remove it."
        ) from None


def _list_part(
    data: Any, rows: Sequence[int], root: Path, options: ReadOptions, *, with_labels: bool
) -> _Part:
    listed: Sequence[Label]
    if hasattr(data, "features") and hasattr(data, "with_format"):
        stripped, options = _strip_hugging_face(data, options)
        column = options.label_column if with_labels else None
        listed, names = _list_hugging_face_labels(stripped.data, column)
    else:
        stripped = strip_transform(data, lambda copy: _gives_plain_images(copy, rows, options))
        listed = _find_listed_labels(data) if with_labels else [None] * len(data)
        names = _find_class_names(data) if with_labels else ()
    labels = _transform_labels(listed, getattr(data, "target_transform", None))

    images: Mapping[int, Entry | LazyImage]
    if labels and _gives_image_files(stripped.data):
        images = {row: _make_entry(data.samples[row][0], root) for row in rows}
    else:
        reader = RowReader(stripped.data, rows, options, with_labels=with_labels)
        reader.check()
        if labels and all(labels[number] == row.label for number, row in reader.sample.items()):
            images = {row: LazyImage(reader, row, labels[row]) for row in rows}
        else:
            images, labels = _read_every_row(reader, rows)
    if listed:
        names = _follow_labels(names, {(listed[row], label) for row, label in labels.items()})
    if not set(labels.values()) <= {None, -1, *names, *range(len(names))}:
        names = ()
    return _Part(images, labels, names, stripped)


def _gives_image_files(data: Any) -> bool:
    """Return whether it is an ImageFolder whose images are just what their files hold."""
    if not _reads_as(data, "DatasetFolder") or has_transform(data):
        return False
    is_known = getattr(data.loader, "__name__", "") in _FILE_LOADERS
    return is_known and data.loader.__module__.startswith(("torchvision.", "PIL."))


def _make_entry(file: str, root: Path) -> Entry:
    path = Path(file).absolute()
    name = path.relative_to(root) if path.is_relative_to(root) else path
    return file_entry(path, name.as_posix())


def _gives_plain_images(data: Any, rows: Sequence[int], options: ReadOptions) -> bool:
    if _gives_image_files(data):
        return True
    try:
        RowReader(data, rows, options, with_labels=False).check()
    except InputError:
        return False
    return True


def _strip_hugging_face(data: Any, options: ReadOptions) -> tuple[Stripped, ReadOptions]:
    """Return the data set without its transform, and the options with its two columns."""
    left_out = ["with_transform"] if data.format["type"] == "custom" else []
    by_type = {}
    for key, feature_type in (("path_column", "Image"), ("label_column", "ClassLabel")):
        columns = [name for name, feature in data.features.items() if _is_a(feature, feature_type)]
        if len(columns) == 1 and not getattr(options, key):
            by_type[key] = columns[0]
    image_key, label_key = find_keys(list(data.features), options.model_copy(update=by_type))
    plain = data.with_format(None).select_columns([key for key in (image_key, label_key) if key])
    options = options.model_copy(update={"path_column": image_key, "label_column": label_key})
    return Stripped(plain, {}, left_out), options


def _list_hugging_face_labels(data: Any, column: str | None) -> tuple[list[Label], tuple[str, ...]]:
    """Return each row's label, and the class names."""
    if column is None:
        return [None] * len(data), ()
    labels = list(map(parse_label, data.select_columns([column])[:][column]))
    return labels, _name_apart(getattr(data.features[column], "names", ()))


def _find_listed_labels(data: Any) -> list[Label]:
    """Return the labels that the data set offers without its images, or none."""
    if _reads_as(data, "DatasetFolder"):  # it does not use its own `targets`
        return [parse_label(label) for _, label in data.samples]
    for name in _LABEL_LISTS:
        with suppress(AttributeError, TypeError, InputError):
            labels = getattr(data, name)
            if len(labels) == len(data):
                return list(map(parse_label, labels))
    return []


def _transform_labels(labels: Sequence[Label], transform: Any) -> dict[int, Label]:
    """Return each row's label after a `target_transform`, or none if that fails."""
    if transform is None or set(labels) == {None}:
        return dict(enumerate(labels))
    try:
        transformed = {label: parse_label(transform(label)) for label in set(labels)}
    except Exception:  # it is the user's code, and the rows can still tell
        return {}
    return {row: transformed[label] for row, label in enumerate(labels)}


def _read_every_row(
    reader: RowReader, rows: Sequence[int]
) -> tuple[dict[int, Entry | LazyImage], dict[int, Label]]:
    """Return the images and the labels by their rows. A row that cannot be read has no label."""
    images: dict[int, Entry | LazyImage] = {}
    labels: dict[int, Label] = {}
    errors = []
    with progress("rows", len(rows), show=len(rows) >= 2000) as show:
        for done, number in enumerate(rows, 1):
            try:
                image, label = reader.read(number)
            except UnreadableError as error:
                errors.append(f"row {number} ({error})")
                image = None
                label = None
            if isinstance(image, Entry) and image.name:
                images[number] = image
            else:
                images[number] = LazyImage(reader, number, label)
            labels[number] = label
            show(done, "reading the labels")
    if errors:
        problem = f"{len(errors):,} of {len(rows):,} rows cannot be read, such as {errors[0]}."
        if 2 * len(errors) > len(rows):
            raise InputError(f"{problem} Mend the data set, or pass a Subset of the others.")
        warn(problem)
    return images, labels


def _find_class_names(data: Any) -> tuple[str, ...]:
    """Return the name of each class number, or none."""
    with suppress(AttributeError, TypeError):
        numbers = data.class_to_idx
        if sorted(numbers.values()) == list(range(len(data.classes))):
            return _name_apart(sorted(numbers, key=numbers.get))
    for name in ("classes", "class_names"):
        with suppress(AttributeError, TypeError):
            # ImageNet has a tuple of synonyms for each class.
            return _name_apart(
                [n if isinstance(n, str) else ", ".join(n) for n in getattr(data, name)]
            )
    return ()


def _name_apart(names: Sequence[str]) -> tuple[str, ...]:
    if not all(isinstance(name, str) for name in names):
        return ()
    uses = Counter(names)
    return tuple(str(n) if uses[n] == 1 else f"{n} ({number})" for number, n in enumerate(names))


def _follow_labels(names: tuple[str, ...], changes: set[tuple[Label, Label]]) -> tuple[str, ...]:
    """Return the class names once each listed label has become the one that its rows give."""
    if all(old == new or not isinstance(old, int) for old, new in changes):
        return names
    old_of = {new: old for old, new in changes if isinstance(old, int)}
    numbers = set(range(len(names)))
    if len(changes) == len(names) and set(old_of) == set(old_of.values()) == numbers:
        return tuple(names[old_of[new]] for new in range(len(names)))
    return ()  # classes were merged or renumbered, so the old names would mislead


def _name_label(part: _Part, row: int, common_names: tuple[str, ...]) -> str | None:
    label = part.labels[row]
    names = part.names or common_names
    if isinstance(label, int) and 0 <= label < len(names):
        return names[label]
    return None if label is None else str(label)
