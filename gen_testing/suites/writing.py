"""Write a suite's files, so that neither an interruption nor a further export weakens it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.scalings import SCALING_KEYS
from gen_testing.errors import InputError, writing_to
from gen_testing.runs.run import Run
from gen_testing.runs.votes import Item
from gen_testing.suites.field_photos import FieldLabels
from gen_testing.suites.hard_images import pack_hard_images, read_hard_set, write_controls
from gen_testing.suites.manifest import (
    CONTROLS,
    FIELD_PHOTOS,
    FIRMNESS,
    MANIFEST,
    FieldPhotos,
    HardImages,
    Manifest,
    read_manifest,
)
from gen_testing.suites.merging import Merge, describe_removals
from gen_testing.utils.locking import LOCK_FILE, lock_folder
from gen_testing.utils.log import note
from gen_testing.utils.paths import is_file
from gen_testing.validation.annotations import Annotations
from stylegan2_ada.atomic import remove_stale_partials, write_atomically

# What a later model of the same line will need as well, and its file may not tell.
_PREPROCESSING_KEYS = {*SCALING_KEYS, "resize", "interpolation", "channels", "labels"}


def read_or_start_suite(folder: Path, run: Run) -> Manifest:
    """Return the suite in `folder`, or else an empty one for the run. Nothing is written."""
    names, (height, width, channels) = run.domain
    shape = (height, width, channels)
    if not is_file(folder / MANIFEST):
        with writing_to(folder):
            if folder.exists() and any(not p.name.startswith(".") for p in folder.iterdir()):
                raise InputError(f"{folder} is neither empty nor a suite. Use another --out.")
        return Manifest(
            class_names=names,
            readable_names=tuple(run.class_names),
            image_shape=shape,
            preprocessing=_get_preprocessing(run),
        )
    suite = read_manifest(folder)
    if suite.class_names != names or suite.image_shape != shape:
        raise InputError(
            f"The suite {folder} has other class names or another image size. Use another --out."
        )
    return suite


def write_suite(
    folder: Path,
    old: Manifest,
    merge: Merge,
    annotations: Annotations,
    fields: Sequence[FieldLabels],
) -> Manifest:
    """Apply `merge` to the suite `old`, and return the new manifest."""
    first = annotations.runs[0]
    preprocessing = _get_preprocessing(first)
    if old.images and old.preprocessing != preprocessing:
        preprocessing = old.preprocessing  # or a replay that works today would feed a model wrongly
        note("These runs had another preprocessing than the suite, which keeps its own.")
    suite = Manifest(
        class_names=old.class_names,
        readable_names=old.readable_names,
        image_shape=old.image_shape,
        preprocessing=preprocessing,
    )
    with lock_folder(folder, "export"), writing_to(folder):
        if read_or_start_suite(folder, first).images != old.images:
            raise InputError(f"Another `export` has just changed {folder}. Try again.")
        for line in describe_removals(merge.removed):  # first, in case it is interrupted
            note(line)
        _write_files(folder, suite, old, merge, annotations, fields)
        with suppress(OSError):  # a suite goes into version control
            (folder / LOCK_FILE).unlink()
    return suite


def _write_files(
    folder: Path,
    suite: Manifest,
    old: Manifest,
    merge: Merge,
    annotations: Annotations,
    fields: Sequence[FieldLabels],
) -> None:
    """Fill `suite` and write it. Wherever this stops, the manifest lists only existing files."""
    if not old.images:
        suite.write(folder)
    labels = range(len(suite.class_names))
    class_folders = [folder / suite.get_class_folder(label) for label in labels]
    for class_folder in class_folders:
        class_folder.mkdir(exist_ok=True)
        (class_folder / ".gitkeep").touch()  # or git would drop the folder of an empty class
    cases = merge.kept + merge.added
    for case in cases:
        holders = annotations.list_holders(Item(case.image))
        if holders:
            write_atomically(folder / case.file, holders[0].png(case.image), durable=False)
    _write_gate(folder, suite, old, annotations.runs)
    suite.field_photos = _write_field_photos(folder, old, fields)
    suite.images = sorted(cases, key=lambda case: case.file)
    suite.write(folder)

    # By the ids too, since an export that was killed here no longer lists what it meant to remove.
    ids = annotations.images_by_id.keys() | {case.id for case in old.images}
    ours = {path for place in class_folders for path in place.glob("*.png") if path.stem in ids}
    ours.update(folder / case.file for case in old.images)
    for path in ours - {folder / case.file for case in cases}:
        path.unlink(missing_ok=True)
    if old.field_photos and not suite.field_photos:
        (folder / FIELD_PHOTOS).unlink(missing_ok=True)
    remove_stale_partials(folder, *class_folders)


def _write_gate(folder: Path, suite: Manifest, old: Manifest, runs: Sequence[Run]) -> None:
    """Write the hard images and the controls that the suite lacks, and enter them in `suite`.

    A suite keeps its hard images and its reference model, or a worse model's run would lower the
    bar. Only a larger sample of the same model replaces them.
    """
    suite.hard_images = old.hard_images
    suite.control_accuracy = old.control_accuracy
    for run in runs:
        packed = _pack_if_wanted(run, old)
        if packed:
            suite.hard_images, content = packed
            write_atomically(folder / suite.hard_images.file, content)
            break
    if is_file(folder / CONTROLS) or old.has_hard_photos or not runs[0].has_true_examples:
        return
    photos = read_hard_set(folder, suite) if suite.has_hard_photos else None
    write_controls(folder, runs[0], set(photos.labels.tolist()) if photos else ())
    if suite.control_accuracy is None:
        suite.control_accuracy = _find_least_accuracy(runs[0], suite)


def _pack_if_wanted(run: Run, old: Manifest) -> tuple[HardImages, bytes] | None:
    """Pack a run's hard images, if the suite has none or they are its own and more."""
    kept = old.hard_images
    if kept is None:
        return pack_hard_images(run)
    if not _is_same_model(run, kept, old):
        return None
    packed = pack_hard_images(run)
    if packed is None:
        return None
    entry = packed[0]
    has_same_start = [row for row in entry.wrong if row < kept.images] == kept.wrong
    is_larger = entry.file == kept.file and entry.images > kept.images
    return packed if has_same_start and is_larger else None


def _write_field_photos(
    folder: Path, old: Manifest, fields: Sequence[FieldLabels]
) -> FieldPhotos | None:
    """Write the field photos if the suite lacks them, and return their entry.

    As with the hard images, only the same model's scan of the same photos renews them. That brings
    people's newer answers in, and takes the classes of a referee out whom they have contradicted.
    """
    kept = old.field_photos
    for field in fields:
        if not field.photos or (kept and not _is_same_scan(field, kept, old)):
            continue
        packed = field.pack_sample()
        entry = packed[0] if packed else None
        if _count_firm(entry) < _count_firm(kept) and not field.has_answers:
            continue
        if packed:
            write_atomically(folder / FIELD_PHOTOS, packed[1])
            return entry
        if field.is_contradicted and kept and kept.by_origin.get("referee"):
            note(
                f"Removing the suite's field photos, which the referee had labelled. {field.doubt}"
            )
            return None
    return kept


def _count_firm(entry: FieldPhotos | None) -> int:
    """Count the labels that are people's or the user's."""
    return sum(n for origin, n in entry.by_origin.items() if FIRMNESS[origin]) if entry else 0


def _is_same_scan(field: FieldLabels, kept: FieldPhotos, old: Manifest) -> bool:
    has_same_photos = field.hash_first(kept.scanned) == kept.scanned_sha256
    return has_same_photos and _is_same_model(field.run, kept, old)


def _is_same_model(run: Run, kept: HardImages, old: Manifest) -> bool:
    is_same_file = kept.classifier_sha256 == run.models["classifier"]["sha256"]
    return is_same_file and _get_preprocessing(run) == old.preprocessing


def _get_preprocessing(run: Run) -> ClassifierOptions:
    return ClassifierOptions(**run.settings.classifier.model_dump(include=_PREPROCESSING_KEYS))


def _find_least_accuracy(run: Run, suite: Manifest) -> float | None:
    """Return the lowest accuracy that the run's model had on a random sample of plain images."""
    preflight = run.store.optional_meta("preflight")
    accuracies = [preflight.get(key) for key in ("real_accuracy", "typical_accuracy")]
    if suite.hard_images and suite.has_hard_photos:
        accuracies.append(1 - len(suite.hard_images.wrong) / suite.hard_images.images)
    return min((accuracy for accuracy in accuracies if accuracy is not None), default=None)
