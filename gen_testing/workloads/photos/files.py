"""Read a scan's files for its blocks, record their state, and notice when they have changed."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.request import NO_PHOTOS, Request
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection, Item
from gen_testing.data.framing import Frame
from gen_testing.data.opening import open_collection
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.runs import photo_queries
from gen_testing.runs.blocks import Block
from gen_testing.runs.field_queries import FieldPhoto
from gen_testing.runs.photo_queries import UntouchedPhoto
from gen_testing.runs.store import Store
from gen_testing.runs.writing import put_meta
from gen_testing.sources.photos import Photo
from gen_testing.sources.recipe import Seed
from gen_testing.utils.formatting import format_count
from gen_testing.utils.ranges import Ranges


def open_lazily(
    request: Request, settings: Settings, stack: ExitStack
) -> Callable[[], ImageCollection]:
    """Return a function that opens the photos on its first call. `stack` closes them."""

    @cache
    def open_photos() -> ImageCollection:
        data = settings.data
        place = request.name_data(settings)
        if place is None and settings.workload != "generated":  # of a stored run
            raise InputError(
                "This run was scanned with a Python data set, which a run does not store. To go "
                "on, pass it to gen_testing.scan again. For the finds, use gen_testing.open_run."
            )
        if place is None:
            raise InputError(NO_PHOTOS)
        unlabelled = None if request.is_comparison else settings.scan.unlabelled
        names = None if unlabelled else data.class_names
        photos = stack.enter_context(open_collection(place, names, data, unlabelled=unlabelled))
        photos.check_headers()
        return photos

    return open_photos


def select_classes(photos: ImageCollection, settings: Settings) -> ImageCollection:
    classes = {None, *settings.labels}
    chosen = photos.select(lambda item: item.label in classes)
    if not len(chosen):
        raise InputError(f"There is no photo of the classes {settings.search.classes}.")
    return chosen


def fill_blocks(
    blocks: Iterator[Block], unread: Iterator[tuple[Item, Pixels]], classifier: Classifier
) -> Iterator[Block]:
    """Give each block the next photos, which are read only when the block is asked for."""
    for block in blocks:
        stored = set(block.stored or ())
        numbers = [number for number in block.integers if number not in stored]
        photos = []
        for number, (item, pixels) in zip(numbers, unread, strict=False):
            label = item.label
            if label is None:
                label = int(classifier.probabilities(pixels[None]).argmax())
            sha256 = item.hash_content() or "0" * 64
            photos.append(Photo(Seed(label, number), item.name, sha256, pixels, item.columns))
        if photos:
            integers = Ranges.parse([*stored, *(photo.seed.number for photo in photos)])
            yield block._replace(integers=integers, items=tuple(photos))
        if len(photos) < len(numbers):
            return


def read_again(
    store: Store, photos: ImageCollection, frame: Frame, numbers: Collection[int]
) -> list[Photo]:
    """Read the scanned photos that have these integers."""
    rows = photo_queries.read_photos(store)
    wanted = {row.file: row for row in rows if row.seed.number in numbers}
    unchanged = photos.select(
        lambda item: item.name in wanted and item.hash_content() == wanted[item.name].sha256
    )
    read = []
    for item, pixels in unchanged.shuffled().read(frame):
        read.append(Photo(*wanted.pop(item.name), pixels, item.columns))
    if wanted:
        raise InputError(
            f"{min(wanted)} has changed or gone since it was scanned, so it cannot be rendered "
            "again. The run still has its images: see `gen_testing.open_run`."
        )
    return read


def record_files(
    store: Store, photos: ImageCollection, chosen: ImageCollection, key: str = "files"
) -> None:
    """Store the number of the chosen photos, the unreadable ones, and a hash of all the names."""
    earlier = store.optional_meta(key)
    names = {item.name for item in chosen.items}
    unreadable = {name: reason for name, reason in chosen.unreadable.items() if name in names}
    files = {
        "available": len(chosen),
        "listing": photos.hash_listing(),
        "unreadable": earlier.get("unreadable", {}) | unreadable,
    }
    if files != earlier:
        put_meta(store.db, **{key: files})


def check_same_photos(store: Store, photos: ImageCollection, chosen: ImageCollection) -> None:
    """`chosen` holds those of `photos` that are of the run's classes."""
    rows = [*photo_queries.read_scanned(store), *photo_queries.read_untouched(store)]
    check_same_files(store, rows, "files", photos, chosen)


def check_same_files(
    store: Store,
    rows: Iterable[UntouchedPhoto | FieldPhoto],
    key: str,
    photos: ImageCollection,
    chosen: ImageCollection,
) -> None:
    """Compare the photos with the run's rows, and with what `record_files` stored under `key`."""
    changes = list(_list_changes(rows, store.optional_meta(key), photos, chosen))
    if changes:
        raise InputError(
            f"The photos in {photos.name} are not those that {store.folder} was scanned with: "
            f"{'; '.join(changes)}. Scan them with another --out. For the earlier result, run "
            "`gen-testing report`."
        )


def _list_changes(
    rows: Iterable[UntouchedPhoto | FieldPhoto],
    files: Mapping[str, Any],
    photos: ImageCollection,
    chosen: ImageCollection,
) -> Iterator[str]:
    items = {item.name: item for item in photos.items}
    changed: dict[str, list[str]] = {"gone": [], "relabelled": [], "edited": []}
    for name, row in {row.file: row for row in rows}.items():
        if name not in items:
            changed["gone"].append(name)
        elif items[name].label not in (None, row.label):
            changed["relabelled"].append(name)
        elif items[name].hash_content() != row.sha256:
            changed["edited"].append(name)
    for name in files.get("unreadable", ()):
        if name in items and photos.is_readable(items[name]):
            changed["edited"].append(name)
    for what, names in changed.items():
        if names:
            yield f"{format_count(len(names), 'file')} {what}, such as {min(names)}"
    before = files.get("available", len(chosen))
    added = len(chosen) - before + len(changed["gone"])
    if added > 0:
        yield f"{format_count(added, 'file')} added"
    elif added < 0:
        yield f"{len(chosen):,} files in place of {before:,}"
    elif not any(changed.values()) and files.get("listing") not in (None, photos.hash_listing()):
        yield "files were renamed, relabelled or replaced"
