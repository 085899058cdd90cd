"""`export`: from judged runs to a suite, or from field photos to training data."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gen_testing.errors import InputError, suggest
from gen_testing.results import Exported, TrainingSet
from gen_testing.runs.relocation import relocated_settings
from gen_testing.suites.field_photos import FieldLabels
from gen_testing.suites.merging import merge_cases
from gen_testing.suites.selecting import explain_empty_selection, list_majorities, select_cases
from gen_testing.suites.writing import read_or_start_suite, write_suite
from gen_testing.utils.paths import PathLike, as_path, refuse_inside
from gen_testing.validation.annotations import Annotations, open_annotations

INCLUDES = ("valid", "estimated", "all")


def export(
    *runs: PathLike,
    out: PathLike,
    include: str | None = None,
    relabelled: bool = False,
    min_stability: float = 0,
    for_training: bool = False,
) -> Exported | TrainingSet:
    """Write a suite, or field photos for training, and return the counts.

    If `out` is a suite already, a label from people stays in it unless people in these runs
    reject it. Its other images are replaced if these runs hold them. The result's `removed`
    lists every image that leaves the suite or changes its class. Its hard images stay, and so does
    the model that a replay compares with.

    Args:
        runs: One or more run folders with the same classes and image size.
        out: The suite's folder, or for training a new one.
        include: "valid" for what people confirmed or you labelled, "estimated" to add what the
            referee accepts, or "all" to add every candidate that people have not rejected. By
            default "valid" for a suite, and "estimated" for training.
        relabelled: Add the images in which people saw a third class, under that class.
            "all" implies it.
        min_stability: Add only candidates with at least this stability, from 0 to 1.
        for_training: In place of a suite, copy every field photo that has a label into class
            folders. The referee's class counts only where it is very sure, and such a file's
            name says so. A model that learns from them must be measured on other photos.

    Returns:
        The number of `images`, also `by_origin` of their labels. For a suite, also those that
        were `removed`.

    Example:
        >>> exported = gen_testing.export("runs/mnist", out="suite", include="estimated")
        >>> count = exported.images
    """
    if include is None:
        include = "estimated" if for_training else "valid"
    if include not in INCLUDES:
        raise InputError(f"include cannot be {include!r}. {suggest(include, INCLUDES)}")
    if not 0 <= min_stability <= 1:
        raise InputError(
            f"min-stability is {min_stability}. Give a share from 0 to 1, such as 0.8."
        )
    if for_training and min_stability:
        raise InputError("--min-stability chooses among a suite's faults. Leave it out to train.")
    folder = as_path(out)
    with open_annotations(runs) as annotations:
        for run in annotations.runs:
            settings = relocated_settings(run.store)
            for data in filter(None, (settings.data.path, settings.field.path)):
                refuse_inside(folder, data)
        fields = [FieldLabels(run, annotations) for run in annotations.runs]
        if for_training:
            return _export_training_set(folder, fields, include)
        return _export_suite(folder, annotations, fields, include, relabelled, min_stability)


def _export_training_set(folder: Path, fields: Sequence[FieldLabels], include: str) -> TrainingSet:
    from gen_testing.suites import training_set  # the readers are slow to import

    selected = training_set.select_photos(fields, include)
    names = training_set.name_class_folders(fields[0].run.data_names)
    training_set.write_training_set(folder, selected, names)
    written = [each for labelled in selected.values() for each in labelled]
    by_label = Counter(each.label for each in written)
    distinct = {photo.sha256 for field in fields for photo in field.photos}
    exported = {each.photo.sha256 for each in written}
    unjudged = [field.list_unjudged_suspects() - exported for field in fields]
    return TrainingSet(
        folder=str(folder),
        table=str(folder / training_set.TABLE),
        images=len(written),
        left_out=len(distinct) - len(written),
        to_judge=len(set().union(*unjudged)),
        runs=[str(field.run.path) for field in fields],
        by_origin=dict(Counter(each.origin for each in written)),
        by_class={name: by_label[label] for label, name in enumerate(names)},
    )


def _export_suite(
    folder: Path,
    annotations: Annotations,
    fields: Sequence[FieldLabels],
    include: str,
    relabelled: bool,
    min_stability: float,
) -> Exported:
    old = read_or_start_suite(folder, annotations.runs[0])
    selected = select_cases(annotations, fields, old, include, relabelled, min_stability)
    contradicted = {photo.image for f in fields if f.is_contradicted for photo in f.photos}
    merge = merge_cases(old, selected, list_majorities(annotations, old), contradicted)
    if not selected and not merge.removed:
        raise InputError(explain_empty_selection(annotations, fields, include))
    suite = write_suite(folder, old, merge, annotations, fields)
    hard = suite.hard_images
    field = suite.field_photos
    lacking = 0 if any(each.photos for each in fields) else None
    return Exported(
        suite=str(folder),
        images=len(suite.images),
        from_other_runs=len(merge.kept),
        relabelled=sum(case.relabelled for case in suite.images),
        by_origin=dict(Counter(case.origin for case in suite.images)),
        hard_images=hard.images if hard else 0,
        hard_units=hard.units if hard else None,
        field_photos=field.images if field else lacking,
        reference=next((each.classifier for each in (hard, field) if each), None),
        removed=merge.removed,
    )
