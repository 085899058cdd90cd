"""Write field photos for training: the user's own files in class folders, and a table of them."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from gen_testing.data.archives import Entry
from gen_testing.data.classes import sort_class_names
from gen_testing.data.collection import REFEREE_ORIGINS, ImageCollection, Item
from gen_testing.data.field import open_field
from gen_testing.errors import InputError, writing_to
from gen_testing.runs.relocation import relocated_settings
from gen_testing.suites.field_photos import FieldLabels, Labelled
from gen_testing.suites.manifest import FIRMNESS
from gen_testing.utils.formatting import format_count
from gen_testing.utils.text_files import csv_bytes

TABLE = "labels.csv"
# The referee's probability from which a model may learn its class. It is higher than for an
# estimate, in which errors are allowed for: a wrong label would teach the model a new error.
MIN_PROBABILITY = 0.95
_COLUMNS = ("file", "label", "origin", "source_file")
_INCLUDED = {
    "valid": ("people", "labels"),
    "estimated": ("people", "labels", "referee"),
    "all": tuple(FIRMNESS),
}
_ENDINGS = (
    ".jpg",
    ".jpeg",
    ".png",
    ".ppm",
    ".bmp",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
)  # ImageFolder
_PLAIN_NAME = re.compile(r"\w([\w ,'()+-]{0,60}[\w)+])?")

Selection = Mapping[FieldLabels, Sequence[Labelled]]


def select_photos(fields: Sequence[FieldLabels], include: str) -> Selection:
    """Return each run's photos to write. Identical files stand once, with their firmest label."""
    if not any(field.photos for field in fields):
        raise InputError(
            "--for-training writes field photos, and there are none. Scan some with "
            "`gen-testing scan --field PATH`."
        )
    pairs = [(field, each) for field in fields for each in _list_labelled(field)]
    pairs.sort(key=lambda pair: -FIRMNESS[pair[1].origin])
    seen = set()
    selected: dict[FieldLabels, list[Labelled]] = {}
    for field, each in pairs:
        if each.origin in _INCLUDED[include] and each.photo.sha256 not in seen:
            seen.add(each.photo.sha256)
            selected.setdefault(field, []).append(each)
    if not selected:
        doubt = next((field.doubt for field in fields if field.doubt), None)
        cause = "The referee is not sure enough of any."
        if include == "valid":
            cause = "With --include valid, the referee's classes are left out."
        raise InputError(
            f"No field photo has a label to train on. {doubt or cause} For labels from people, run "
            "`gen-testing annotate RUN --sample 200`."
        )
    return selected


def _list_labelled(field: FieldLabels) -> Iterator[Labelled]:
    """Yield the photos with a label. A class that the referee has doubts of is unchecked."""
    for each in field.usable.values():
        is_sure = (each.photo.referee_probability or 0) >= MIN_PROBABILITY
        if each.origin == "referee" and not is_sure:
            yield each._replace(origin="unchecked")
        else:
            yield each


def name_class_folders(names: Sequence[str]) -> list[str]:
    """Return the names, if every reader sorts them into this order, and else number them."""
    is_sorted = list(names) == sorted(names) == list(sort_class_names(names))
    are_distinct = len(set(map(str.casefold, names))) == len(names)
    if is_sorted and are_distinct and all(map(_PLAIN_NAME.fullmatch, names)):
        return list(names)
    width = len(str(len(names) - 1))
    return [f"{label:0{width}}_{_simplify(name) or 'class'}" for label, name in enumerate(names)]


def write_training_set(folder: Path, selected: Selection, class_folders: Sequence[str]) -> None:
    """Write all or nothing, into a folder that is new or empty."""
    with writing_to(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(
                f"{folder} is not empty, and nothing is overwritten. Use another --out."
            )
    with ExitStack() as stack:
        originals = []
        for field, labelled in selected.items():
            photos = _open_originals(field, stack)
            items = _find_originals(photos, labelled)
            originals += [(photos, *pair) for pair in zip(items, labelled, strict=True)]

        stack.enter_context(writing_to(folder))
        folder.mkdir(parents=True, exist_ok=True)
        partial = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".", dir=folder)))
        for name in class_folders:
            (partial / name).mkdir()
        rows = []
        for photos, item, (photo, label, origin) in originals:
            # With the hash in its name, it replaces no other file when it joins the training data.
            stem = f"{_simplify(PurePosixPath(photo.file).stem)}_{photo.sha256[:12]}"
            if origin in REFEREE_ORIGINS:  # the name goes with the file where the table does not
                stem += f"_{origin}"
            file = _copy(photos, item, partial / class_folders[label] / stem)
            rows.append((f"{file.parent.name}/{file.name}", file.parent.name, origin, photo.file))
        (partial / TABLE).write_bytes(csv_bytes(_COLUMNS, sorted(rows)))
        for name in (*class_folders, TABLE):
            (partial / name).rename(folder / name)


def _simplify(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:40].strip("_")


def _open_originals(field: FieldLabels, stack: ExitStack) -> ImageCollection:
    settings = relocated_settings(field.run.store)
    if settings.field.path is None:
        raise InputError(
            f"The field photos of {field.run.path} were a Python data set, which a run does not "
            "store. Save them as files, and scan those."
        )
    try:
        return stack.enter_context(open_field(settings.field.path, settings.data))
    except InputError as error:
        raise InputError(
            f"Training needs the original field photos, and {settings.field.path} is gone or "
            "cannot be read. Put them back, or scan them where they are now."
        ) from error


def _find_originals(photos: ImageCollection, labelled: Sequence[Labelled]) -> list[Item]:
    """Find each photo by its content, also if it has been renamed."""
    wanted = {each.photo.sha256: each.photo.file for each in labelled}
    names = set(wanted.values())
    by_hash: dict[str | None, Item] = {}
    missing = set(wanted)
    for item in sorted(photos.items, key=lambda item: item.name not in names):
        if not missing:
            break
        sha256 = item.hash_content()
        by_hash.setdefault(sha256, item)
        missing.discard(sha256)
    if missing:
        raise InputError(
            f"Training needs the original field photos, and {photos.name} has lost or changed "
            f"{format_count(len(missing), 'file')} since the scan, such as "
            f"{min(wanted[sha256] for sha256 in missing)}. Put them back, or scan the photos "
            "again with another --out."
        )
    return [by_hash[each.photo.sha256] for each in labelled]


def _copy(photos: ImageCollection, item: Item, stem: Path) -> Path:
    """Copy a file as it is. What `ImageFolder` would pass over becomes a PNG of the full size."""
    ending = PurePosixPath(item.name).suffix.lower()
    if isinstance(item.content, Entry) and ending in _ENDINGS:
        file = stem.with_suffix(ending)
        with item.content.open() as original, file.open("xb") as copy:
            shutil.copyfileobj(original, copy)
        return file
    image = photos.decode(item, None)
    if image is None:
        raise InputError(f"{item.name} cannot be read: {photos.unreadable[item.name]}.")
    file = stem.with_suffix(".png")
    image.save(file)
    return file
