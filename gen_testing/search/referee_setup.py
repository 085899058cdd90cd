"""Whether a run has a referee, and what follows from that for its settings."""

import numpy as np
import torch

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.specs import short_name
from gen_testing.config.schema import Settings
from gen_testing.data.dataset import Dataset
from gen_testing.errors import InputError
from gen_testing.probes.guided.thresholds import with_limits
from gen_testing.referees.ensemble import Referee, RefereeMismatchError, load_referee
from gen_testing.search.preflight.checks import TIMES_CHANCE, WEAK_ACCURACY
from gen_testing.utils.class_names import class_index
from gen_testing.utils.model_files import BUNDLED

_HOW_TO_ADD = "Make one with `gen-testing train referee`, and name it with --referee."


def fitting_referee(
    settings: Settings, classifier: Classifier, typical: Dataset, device: torch.device
) -> tuple[Referee | None, list[str]]:
    """The referee, and warnings.

    A bundled one comes with its preset, so it is left out where the images are of another kind.
    """
    options = settings.referee
    if not options.is_named:
        return None, []
    is_bundled = (options.file or "").startswith(BUNDLED)
    try:
        referee = load_referee(options, settings.names, typical.images, device)
        classes, real = referee.signals(typical.images)
        accuracy = float((classes.argmax(axis=1) == typical.labels).mean())
        poor = list(referee.poor_members(typical.images, typical.labels, WEAK_ACCURACY))
        reads = f"The referee {referee.name} reads {accuracy:.0%} of typical images as their class"
        if accuracy < (0.5 if is_bundled else TIMES_CHANCE / len(settings.names)):
            raise RefereeMismatchError(
                poor[0] if poor else f"{reads}, so it is likely meant for others. {_HOW_TO_ADD}"
            )
    except RefereeMismatchError as error:
        if not is_bundled or options.members or settings.needs_referee:
            raise
        return None, [f"The preset's referee is left out, so nothing is scored or guided. {error}"]

    warnings = poor
    if accuracy < WEAK_ACCURACY:
        warnings.append(f"{reads}, which is weak. Trust its scores the less.")
    elif np.median(real) < 0.5:
        warnings.append(
            "The referee takes most typical images for junk, so its scores will be low. Look at "
            "the generator with `gen-testing sample`."
        )
    if not options.file:
        warnings.append(
            "The referee has only members, which tell the class but not whether an image shows "
            f"anything. {_HOW_TO_ADD}"
        )
    for member in referee.members:
        if _are_twins(member, classifier, typical):
            warnings.append(
                f"The referee's member {short_name(member.adapter.name)} is the classifier under "
                "test, so it sides with each of its errors. Take it out of referee.members."
            )
    return referee, warnings


def _are_twins(member: Classifier, classifier: Classifier, typical: Dataset) -> bool:
    """By their files, or by their answers: one model can be saved in several formats."""
    if member.sha256() == classifier.sha256():
        return True
    blends = typical.images // 2 + typical.images[::-1] // 2  # on which different models differ
    first, second = (np.log(m.precise_probabilities(blends) + 1e-30) for m in (member, classifier))
    return first.shape == second.shape and np.allclose(first, second, atol=0.1, rtol=0)


def with_referee(
    settings: Settings,
    referee: Referee | None,
    classifier: Classifier,
    typical: Dataset,
    *,
    may_guide: bool,
) -> Settings:
    """With `may_guide`, the guided probe joins the others if the referee can lead it."""
    layer, ensemble = settings.as_layer(), referee.ensemble if referee else None
    if referee is None:
        layer["referee"] = {}
    if may_guide and ensemble:
        layer["search"]["probes"].append("guided")
    guided = settings.probe.guided
    if "guided" in layer["search"]["probes"]:
        if ensemble is None:
            raise InputError(f"The guided probe needs a referee's file. {_HOW_TO_ADD}")
        if guided.target_class is not None:
            target = class_index(guided.target_class, settings.names, "target_class")
            _check_target(target, settings, classifier)
            if layer["search"]["probes"] == ["guided"]:  # its own seeds would be spent for nothing
                layer["search"]["classes"] = [n for n in settings.labels if n != target]
        guided = with_limits(guided, ensemble, typical.images, typical.labels)
        gradients = guided.gradients and classifier.has_gradients(typical.images[:4])
        layer["probe"]["guided"] = guided.model_dump() | {"gradients": gradients}
    elif guided.target_class is not None:
        raise InputError(
            "Only the guided probe takes a target class. Add --probe guided, or leave it out."
        )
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
