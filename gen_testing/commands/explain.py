"""`explain`: which pixels a label rests on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gen_testing.analysis import inputs
from gen_testing.analysis.explaining import candidates
from gen_testing.analysis.explaining.deepcover import MEASURES
from gen_testing.analysis.explaining.image import MaskOptions
from gen_testing.classifiers.feeding.flags import LabelNames, Numbers, Size, read_feed_flags
from gen_testing.config.request import ClassifierLike, ConfigLike
from gen_testing.data.image_files import is_image_file
from gen_testing.errors import InputError, suggest
from gen_testing.results import Explanations
from gen_testing.runs import analyses
from gen_testing.runs.analyses import Explanation
from gen_testing.runs.run import reading_run
from gen_testing.utils.log import warn
from gen_testing.utils.paths import PathLike, as_path, is_file, prepare_file
from gen_testing.utils.progress import progress

MAX_MUTANTS = 100_000


def explain(
    target: PathLike,
    classifier: ClassifierLike | None = None,
    *,
    config: ConfigLike | None = None,
    ids: str | Sequence[str] | None = None,
    limit: int = 24,
    mutants: int = 2000,
    measure: str | None = None,
    background: int | None = None,
    preprocess: str | None = None,
    mean: Numbers = None,
    std: Numbers = None,
    size: Size = None,
    fit: str | None = None,
    labels: LabelNames = None,
    out: PathLike | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Explanations:
    """Find the pixels that a label rests on, and return what `explain --json` prints.

    Args:
        target: A run, whose report then shows the explanations, or an image file.
        classifier: As for `generate`. By default the run's or the config's.
        config: For an image file, its size and the classifier's preprocessing.
        ids: The candidates. By default `limit` of them, faults first, from each class in turn.
        limit: The number of candidates, without `ids`.
        mutants: The number of masked copies of each image to classify.
        measure: "ochiai", "tarantula", "zoltar" or "wong-ii". By default the one that gives the
            smallest set.
        background: The grey level of masked pixels. By default that of the image's border.
        preprocess: How the classifier's input is scaled, as for `scan`.
        mean: As for `scan`.
        std: As for `scan`.
        size: As for `scan`.
        fit: As for `scan`.
        labels: As for `scan`.
        out: A PNG for the pictures.
        device: "cpu", "cuda" or "cuda:N". By default the best one present.
        quiet: Show no progress.

    Returns:
        `explanations`: for each image and its source, the size of the minimal set of pixels.

    Example:
        >>> result = gen_testing.explain("runs/mnist", limit=1, mutants=200)
        >>> pixels = result.explanations[0]["candidate"]["pixels"]
    """
    path = as_path(target)
    settings = MaskOptions(mutants, measure, background)
    _check(settings, limit)
    feed = read_feed_flags(preprocess, mean, std, size, fit, labels)
    model = inputs.resolve_model(classifier)
    if out is not None:
        _prepare_sheet(as_path(out), path)

    explanations = []
    is_image = is_image_file(path.name) and not path.is_dir()
    if is_image:
        if not is_file(path):
            raise InputError(f"{path} does not exist. Name an image file or a run.")
        if ids:
            warn("--id has no effect on an image file. It names a run's candidates.")
        loaded = inputs.load_images(
            path, *inputs.load_model_and_request(model, config, feed, device)
        )
        explanations.append(
            candidates.explain_pixels(
                path.name, loaded.pixels[0], None, loaded.classifier, settings
            )
        )
    else:
        with reading_run(path) as run:
            inputs.refuse_settings(config, feed, path)
            chosen = candidates.choose_candidates(run, ids, limit)
            is_stored = analyses.can_store(path, Explanation, has_out=out is not None)
            loaded = inputs.load_run(run, inputs.load_run_model(run, model, device), chosen)
            with progress("candidates", len(chosen), show=not quiet) as show:
                for candidate in chosen:
                    explanations.append(
                        candidates.explain_candidate(
                            candidate, loaded.classifier, settings, is_stored=is_stored
                        )
                    )
                    show(len(explanations), "explaining")

    _warn_once_of_each(explanations)
    names = list(loaded.classifier.readable_names)
    if out is not None:
        candidates.write_sheet(as_path(out), explanations, names)
    hidden = {side: set(candidates.PICTURES) for side in ("candidate", "source")}
    result = Explanations(
        version=analyses.VERSION,
        class_names=names,
        explanations=[each.model_dump(mode="json", exclude=hidden) for each in explanations],
    )
    result.out = out
    result.run = None if is_image else target
    return result.with_pictures(candidates.list_pictures(explanations, names))


def _check(settings: MaskOptions, limit: int) -> None:
    if settings.measure not in (None, *MEASURES):
        raise InputError(f"There is no such measure. {suggest(str(settings.measure), MEASURES)}")
    if not 10 <= settings.mutants <= MAX_MUTANTS:
        raise InputError(f"mutants is {settings.mutants}. Choose 10 to {MAX_MUTANTS:,}.")
    if not 0 <= (settings.background or 0) <= 255:
        raise InputError(f"background is {settings.background}. Give a grey level of 0 to 255.")
    if limit < 1:
        raise InputError(f"limit is {limit}. Give 1 or more.")


def _prepare_sheet(sheet: Path, target: Path) -> None:
    if sheet.suffix.lower() != ".png" or sheet.resolve() == target.resolve():
        raise InputError(
            f"Cannot write the pictures to {sheet}. Name a new file that ends in .png."
        )
    prepare_file(sheet)


def _warn_once_of_each(explanations: Sequence[Explanation]) -> None:
    sides = candidates.list_sides(explanations)
    for text, count in Counter(text for side in sides for text in side.warnings).items():
        warn(f"For {count} of {len(sides)} images: {text}" if len(sides) > 1 else text)
