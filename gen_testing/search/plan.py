"""Load the models and check everything, before a run folder is touched."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.preprocessing import declared_image_size
from gen_testing.classifiers.specs import short_name
from gen_testing.config.resolving import list_arms, resolve_probe_options, resolve_settings
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.registry import PROBES
from gen_testing.search import resuming, trust
from gen_testing.search.examples import check_on_images, choose_examples, typical_images
from gen_testing.search.preflight.checks import Preflight
from gen_testing.search.preflight.collapse import check_generator
from gen_testing.search.referee_setup import fitting_referee, with_referee
from gen_testing.search.relocation import relocated_settings
from gen_testing.search.request import LiveModel, Request, generator_file, require_file
from gen_testing.sources.stylegan import StyleGanRenderer, load_conditional, shape_of
from gen_testing.store.database import has_run, open_store
from gen_testing.store.rows import Example
from gen_testing.utils.device import choose_device
from gen_testing.utils.log import warn
from gen_testing.utils.model_files import sha256_of
from gen_testing.utils.ranges import Ranges


@dataclass(frozen=True)
class Plan:
    settings: Settings
    evaluator: Evaluator
    layers: int  # of the generator
    device: torch.device
    sample: Pixels  # typical images, on which a classifier works out how it is fed
    models: dict[str, dict[str, Any]]  # the name and the hash of each
    examples: list[Example] | None = None  # these two are None for a run that exists
    preflight: Preflight | None = None


def make_plan(
    request: Request,
    folder: Path | None,
    live: LiveModel | None,
    device: str | None,
    *,
    searching: bool = True,
) -> Plan:
    """Without `searching`, a run is only to be looked into, which takes no referee."""
    stored, stored_models = None, {}
    if folder and has_run(folder):
        with open_store(folder) as store:
            stored, stored_models = relocated_settings(store), store.meta("models")
    settings, chosen_device = request.settings(stored), choose_device(device)
    if folder and stored:
        resuming.check_present(stored, settings, folder, live=live is not None)
        if live is None and not request.sets("file", "classifier"):
            trust.check(folder, require_file(settings, "classifier"), "classifier", "--classifier")
        if searching and not request.sets("members", "referee"):
            for member in settings.referee.members:
                trust.check(folder, member.file or "", "referee", "--config")

    file = generator_file(settings)
    generator = load_conditional(file)
    models = {"generator": {"name": file.name, "sha256": sha256_of(file)}}
    resuming.check_model("generator", models, stored_models, folder)
    adapter = load_adapter(
        require_file(settings, "classifier") if live is None else live, chosen_device
    )
    shape = shape_of(generator)
    asked = (
        settings if stored else request.fresh_settings(file, shape, declared_image_size(adapter))
    )
    settings = resolve_settings(asked, shape)

    renderer = StyleGanRenderer(generator, settings.data.image_size or shape.size, chosen_device)
    typical = typical_images(renderer, settings.names)
    if (
        not adapter.has_unhashed_code
    ):  # before settings that belong to another model fail on this one
        models["classifier"] = {"name": short_name(adapter.name), "sha256": adapter.sha256}
        resuming.check_model("classifier", models, stored_models, folder)
    classifier = Classifier(adapter, settings.classifier, settings.names, typical.images)
    models["classifier"] = {"name": short_name(adapter.name), "sha256": classifier.sha256()}
    resuming.check_model("classifier", models, stored_models, folder)

    options = classifier.options if live is None else classifier.options.replace(file=None)
    settings = _within(classifier.classes, settings, stated=asked.search.classes is not None)
    settings = settings.model_copy(update={"classifier": options})
    evaluator = Evaluator(renderer, classifier, settings.acceptance, settings.search.margin)
    plan = Plan(settings, evaluator, shape.layers, chosen_device, typical.images[:32], models)
    if not searching:
        return plan

    referee, warnings = fitting_referee(settings, classifier, typical, chosen_device)
    if referee:
        models["referee"] = {"name": referee.name, "sha256": referee.sha256}
    may_guide = not stored and not request.sets("probes")
    settings = with_referee(settings, referee, classifier, typical, may_guide=may_guide)
    settings = settings if stored else resolve_probe_options(settings, shape, asked.search.centre)
    evaluator = replace(evaluator, referee=referee, min_score=settings.referee.min_score)
    plan = replace(plan, settings=settings, evaluator=evaluator)
    if folder and stored:
        if "referee" in stored_models and not referee:
            raise resuming.refusal(folder, ["its referee would give way to one that does not fit"])
        if stored.needs_referee:
            resuming.check_model("referee", models, stored_models, folder)
        resuming.check_same(stored, settings, folder)
        if models.get("referee") != stored_models.get("referee"):
            for text in warnings:
                warn(text)
        return plan

    _check_arms(settings)
    preflight, real = check_on_images(classifier, typical, settings)
    check_generator(preflight, typical, real, settings.labels)
    preflight.warnings += warnings
    examples = choose_examples(classifier, typical, real)
    return replace(plan, examples=examples, preflight=preflight)


def _within(known: list[int], settings: Settings, *, stated: bool) -> Settings:
    """A class that the classifier has no label for would make every image a flip."""
    unknown = sorted(set(settings.labels) - set(known))
    if unknown and stated:
        raise InputError(
            f"No label of the classifier stands for class {unknown[0]} "
            f"({settings.names[unknown[0]]}). Add it to classifier.labels, or choose other classes."
        )
    search = settings.search.model_copy(update={"classes": Ranges.parse(known)})
    return settings.model_copy(update={"search": search}) if unknown else settings


def _check_arms(settings: Settings) -> None:
    reasons = {
        arm.name: PROBES[arm.probe].why_not_applicable(arm.psi) for arm in list_arms(settings)
    }
    if all(reasons.values()):
        name, why_not_applicable = reasons.popitem()
        raise InputError(f"{name} is not applicable: {why_not_applicable}. Choose a lower ψ.")
