"""Load and check a run's referee, and set up the probes that depend on it."""

from collections.abc import Callable

import numpy as np
import torch

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.problems import is_at_chance
from gen_testing.classifiers.specs import short_name
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.data.dataset import Dataset
from gen_testing.errors import InputError
from gen_testing.probes.guided.thresholds import resolve_thresholds
from gen_testing.referees.ensemble import EnsembleReferee, RefereeMismatchError
from gen_testing.referees.factory import load_guide, load_referee
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.sources.base import LoadedSource
from gen_testing.utils.class_names import class_index
from gen_testing.utils.model_files import BUNDLED
from gen_testing.utils.user_code import UserObjects
from gen_testing.workloads.probe_setup import list_fitting_probes
from gen_testing.workloads.text_referee_setup import set_up_text_referee

_WEAK_REFEREE = 0.8  # its accuracy on typical images
_HOW_TO_ADD = "Make one with `gen-testing train referee`, and name it with --referee."


def load_checked_referee(
    settings: Settings,
    classifier: Classifier,
    typical: Dataset,
    device: torch.device,
    objects: UserObjects,
    open_real: Callable[[], ImageCollection | None],
) -> tuple[LoadedReferee | None, list[str]]:
    """Return the referee, and warnings about it.

    A bundled one comes with its preset, so it is left out where the images are of another kind.
    """
    options = settings.referee
    if not options.is_named:
        return None, []
    if options.is_text:
        judge = set_up_text_referee(options, settings.names, open_real(), device)
        return judge, _check_scores(judge, typical, options)
    is_bundled = (options.file or "").startswith(BUNDLED)
    try:
        referee = load_referee(options, settings.names, typical.images, device, objects)
        if isinstance(referee, EnsembleReferee):
            return referee, _check_ensemble(referee, classifier, typical, is_bundled=is_bundled)
        return referee, _check_scores(referee, typical, options)
    except RefereeMismatchError as error:
        if not is_bundled or options.members or settings.needs_referee:
            raise
        return None, [f"The preset's referee is left out, so nothing is scored or guided. {error}"]


def add_guide(
    referee: LoadedReferee, settings: Settings, typical: Dataset, device: torch.device
) -> list[str]:
    """Give the referee the guide that the settings name, and return warnings about that.

    A bundled one comes with its preset, so it is left out where the images are of another kind.
    """
    file = settings.referee.guide
    if file is None or file == settings.referee.file:
        return []
    try:
        guide = load_guide(file, settings.names, typical.images, device)
        labels, _ = guide.name_classes(typical.images, range(len(settings.names)))
        accuracy = (labels == typical.labels).mean()
        if accuracy < 0.5:
            raise RefereeMismatchError(
                f"The guide {guide.name} reads {accuracy:.0%} of typical images as their class, so "
                "it is likely meant for others. Make one with `gen-testing train referee`, and "
                "name it as referee.guide in a config."
            )
    except RefereeMismatchError as error:
        if not file.startswith(BUNDLED):
            raise
        return [f"The preset's guide is left out, so the guided probe will find less. {error}"]
    referee.guide = guide
    return []


def _check_scores(referee: LoadedReferee, typical: Dataset, options: RefereeOptions) -> list[str]:
    min_score = options.min_score
    accepted = (referee.scores(typical.images, typical.labels) >= min_score).mean()
    warning = (
        f"The referee {referee.name} gives only {accepted:.0%} of typical images a score of "
        f"{min_score:g} or more, so few candidates will be estimated valid. Check its input, or "
        "lower referee.min_score."
    )
    return [warning] if accepted < 0.5 else []


def _check_ensemble(
    referee: EnsembleReferee, classifier: Classifier, typical: Dataset, *, is_bundled: bool
) -> list[str]:
    classes, real = referee.probabilities(typical.images)
    accuracy = float((classes.argmax(axis=1) == typical.labels).mean())
    warnings = list(referee.warn_of_weak_members(typical.images, typical.labels, _WEAK_REFEREE))
    reads = f"The referee {referee.name} reads {accuracy:.0%} of typical images as their class"
    is_unfit = accuracy < 0.5 if is_bundled else is_at_chance(accuracy, 1 / len(typical.names))
    if is_unfit:
        raise RefereeMismatchError(
            warnings[0] if warnings else f"{reads}, so it is likely meant for others. {_HOW_TO_ADD}"
        )
    if accuracy < _WEAK_REFEREE:
        warnings.append(f"{reads}, which is weak. Trust its scores the less.")
    elif np.median(real) < 0.5:
        warnings.append(
            "The referee takes most typical images for junk, so its scores will be low. Look at "
            "the generator with `gen-testing sample`."
        )
    if referee.ensemble is None:
        warnings.append(
            "The referee has only members, which tell the class but not whether an image shows "
            f"anything. {_HOW_TO_ADD}"
        )
    for member in referee.members:
        if _is_same_model(member, classifier, typical):
            warnings.append(
                f"The referee's member {short_name(member.adapter.name)} is the classifier under "
                "test, so it sides with each of its errors. Take it out of referee.members."
            )
    return warnings


def _is_same_model(member: Classifier, classifier: Classifier, typical: Dataset) -> bool:
    """Compare their hashes and their answers, as one model can be saved in several formats."""
    if member.sha256() == classifier.sha256():
        return True
    blends = typical.images // 2 + typical.images[::-1] // 2  # on which different models differ
    first, second = (np.log(m.precise_probabilities(blends) + 1e-30) for m in (member, classifier))
    return first.shape == second.shape and np.allclose(first, second, atol=0.1, rtol=0)


def with_referee(
    settings: Settings,
    source: LoadedSource,
    classifier: Classifier,
    referee: LoadedReferee | None,
    typical: Dataset,
    *,
    may_guide: bool,
) -> Settings:
    """Return the settings for this referee. `may_guide` allows it to add the guided probe."""
    layer = settings.as_layer()
    if referee is None:
        layer["referee"] = {}
    if settings.acceptance.by_referee is None:
        layer["acceptance"]["by_referee"] = bool(referee and referee.is_distilled)
    is_steered = "denoising" in source.capabilities  # then the referee only screens
    guide = referee and (referee.guide or (None if is_steered else referee))
    can_guide = referee is not None and (is_steered or bool(guide and guide.has_margins))
    if may_guide and can_guide and "guided" in list_fitting_probes(source):
        layer["search"]["probes"].append("guided")
    guided = settings.probe.guided
    if "guided" in layer["search"]["probes"]:
        if not can_guide:
            raise InputError(
                "The guided probe needs a referee's file, or a Python referee with `margins`. "
                + _HOW_TO_ADD
            )
        if guided.target_class is not None:
            target = class_index(guided.target_class, settings.names, "target_class")
            _check_target(target, settings, classifier)
            if layer["search"]["probes"] == ["guided"]:  # its own seeds would be spent for nothing
                layer["search"]["classes"] = [n for n in settings.labels if n != target]
        if guide:
            device = source.device
            guided = resolve_thresholds(guided, guide, typical.images, typical.labels, device)
        may_trace = guided.lasting or not classifier.adapter.takes_arrays
        gradients = guided.gradients and may_trace and classifier.has_gradients(typical.images[:4])
        layer["probe"]["guided"] = guided.model_dump() | {"gradients": gradients}
    elif guided.target_class is not None:
        raise InputError(
            "Only the guided probe takes a target class. Add --probe guided, or leave it out."
        )
    if referee and (referee.guide is None or "guided" not in layer["search"]["probes"]):
        referee.guide = None
        layer["referee"]["guide"] = None
    if settings.needs_referee and referee is None:
        raise InputError(f"No referee is named that could screen. {_HOW_TO_ADD}")
    return Settings.model_validate(layer)


def _check_target(target: int, settings: Settings, classifier: Classifier) -> None:
    if target not in classifier.classes:
        raise InputError(
            f"The classifier has no label for the target class {target}. Choose another."
        )
    if settings.labels == [target]:
        raise InputError(
            f"The target class is the wrong answer, and class {target} is the only one searched. "
            "Choose other --classes."
        )
