"""Load and check all that a scan needs, before a run folder is touched."""

import hashlib
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.specs import short_name
from gen_testing.config.merging import merge_layers
from gen_testing.config.scan import PHOTOS
from gen_testing.config.schema import Settings, probe_section
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.options import ScreenOptions
from gen_testing.referees.factory import load_referee
from gen_testing.referees.features import MODEL, FeatureExtractor, MissingFeaturesError
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.search import probe_setup
from gen_testing.search.photos import referee_setup
from gen_testing.search.photos.catalogue import Catalogue
from gen_testing.search.photos.classifier_setup import ClassifierSetup, set_up_classifier
from gen_testing.search.photos.duration import Speed
from gen_testing.search.photos.examples import choose_examples
from gen_testing.search.photos.pilot import choose_donors, choose_margin, run_pilot
from gen_testing.search.plan import Plan, build_classifier
from gen_testing.search.request import Request
from gen_testing.search.resuming import StoredRun
from gen_testing.sources.condition_choice import describe_own_conditions, split_entry
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.sources.factory import load_source
from gen_testing.sources.photos import PhotoSetup
from gen_testing.utils.heartbeat import set_activity
from gen_testing.utils.log import note
from gen_testing.utils.ranges import Ranges


class ScanPlan(NamedTuple):
    plan: Plan
    speed: Speed


def plan_new_scan(
    request: Request,
    settings: Settings,
    catalogue: Catalogue,
    adapter: Adapter,
    device: torch.device,
) -> ScanPlan:
    found = set_up_classifier(
        adapter, settings, catalogue, is_fit_stated=request.sets("fit", "data")
    )
    for text in found.notes:
        note(text)
    settings, preflight = _with_detected(settings, found, catalogue), found.preflight
    listing = "\n".join(item.file for item in catalogue.items).encode()
    setup = PhotoSetup(
        name=Path(settings.data.path or "").name,
        sha256=hashlib.sha256(listing + found.pixels.tobytes()).hexdigest(),
        image_shape=found.frame[:3],
        donors=list(choose_donors(found)),
    )
    source = load_source(setup, device, request.objects, settings.names, settings.scan.conditions)
    if not request.sets("probes"):
        probes = ["severity"] * bool(source.conditions) + ["combination"] * (
            len(source.conditions) > 1
        )
        settings = settings.with_search(
            probes=(*probes, *["donor"] * ("donors" in source.capabilities))
        )
    probe_setup.load_probes(settings, source, request.objects)
    evaluator = Evaluator(source, found.classifier, settings.acceptance, settings.search.margin)
    set_activity("trying the conditions on a few photos")
    query_seconds = run_pilot(evaluator, found, setup)

    meta: dict[str, Any] = {
        "photos": setup.model_dump(mode="json"),
        "detected": {"notes": found.notes},
    }
    referee = None
    if settings.referee.is_named:
        referee = load_referee(
            settings.referee, settings.names, found.pixels, device, request.objects
        )
    elif settings.scan.use_referee and not preflight.problems:
        set_activity(f"loading the referee's model, {MODEL}")
        try:
            extractor = FeatureExtractor(device)
        except MissingFeaturesError as error:
            preflight.warnings.append(
                "There is no referee, so nothing checks that a find still shows its class, and no "
                f"label errors are marked. {error} Then scan into a new folder."
            )
        else:
            set_activity("fitting the referee to the photos")
            referee, warnings = referee_setup.fit_referee(
                extractor, catalogue, found.frame, settings.names
            )
            meta["photo_referee"] = referee_setup.store_referee(referee)
            preflight.warnings += warnings
    settings = _with_probe_options(request, settings, referee, choose_margin(found))
    models = {"classifier": {"name": short_name(adapter.name), "sha256": found.classifier.sha256()}}
    plan = _assemble(request, settings, replace(evaluator, referee=referee), found.pixels, models)
    set_activity("choosing example photos")
    examples = list(choose_examples(catalogue, found))
    speed = Speed(query_seconds, _time_referee(referee, found.pixels), float(found.is_right.mean()))
    return ScanPlan(replace(plan, examples=examples, preflight=preflight, meta=meta), speed)


def plan_stored_scan(
    request: Request,
    settings: Settings,
    stored: StoredRun,
    meta: dict[str, Any],
    sample: Pixels,
    adapter: Adapter,
    device: torch.device,
) -> ScanPlan:
    """`sample` holds some of the run's stored images, since the photos may have changed."""
    setup = PhotoSetup.model_validate(meta["photos"])
    settings = _without_colour_conditions(settings, setup.image_shape[2])
    models: dict[str, Any] = {}
    classifier = build_classifier(adapter, settings, sample, models, stored)
    source = load_source(setup, device, request.objects, settings.names, settings.scan.conditions)
    referee: LoadedReferee | None = None
    if settings.referee.is_named:
        referee = load_referee(settings.referee, settings.names, sample, device, request.objects)
    elif "photo_referee" in meta:
        referee = referee_setup.restore_referee(meta["photo_referee"], device)
    evaluator = Evaluator(source, classifier, settings.acceptance, settings.search.margin, referee)
    plan = _assemble(request, settings, evaluator, sample, models)
    if ("referee" in plan.models) != ("referee" in stored.models):
        raise InputError(f"{stored.folder} was scanned without a referee. Use another --out.")
    stored.check_same_search(plan.settings, plan.models)
    began = time.perf_counter()
    classifier.probabilities(sample)
    query_seconds = (time.perf_counter() - began) / len(sample)
    return ScanPlan(plan, Speed(query_seconds, _time_referee(referee, sample), 0.8))


def _assemble(
    request: Request,
    settings: Settings,
    evaluator: Evaluator,
    sample: Pixels,
    models: dict[str, Any],
) -> Plan:
    source, referee = evaluator.source, evaluator.referee
    probes = probe_setup.load_probes(settings, source, request.objects)
    models = {"generator": {"name": source.name, "sha256": source.sha256}, **models}
    models |= {"referee": {"name": referee.name, "sha256": referee.sha256}} if referee else {}
    models |= probe_setup.describe_custom_probes(probes)
    models |= describe_own_conditions(settings.scan.conditions, request.objects)
    evaluator = replace(evaluator, min_score=settings.referee.min_score)
    return Plan(settings, evaluator, source.device, sample[:8], models, request.objects, probes)


def _with_detected(settings: Settings, found: ClassifierSetup, catalogue: Catalogue) -> Settings:
    names, frame = found.classifier.names, found.frame
    if settings.search.classes:
        if found.is_unlabelled:
            raise InputError(
                "Photos without labels cannot be chosen by class. Leave out --classes."
            )
        chosen = set(
            settings.model_copy(
                update={"data": settings.data.model_copy(update={"class_names": names})}
            ).labels
        )
        if not (items := [item for item in catalogue.items if item.label in chosen]):
            raise InputError(f"There is no photo of the classes {settings.search.classes}.")
        catalogue.training += [item for item in catalogue.items if item.label not in chosen]
        catalogue.items = items
    classes = {item.label for item in catalogue.items if item.label is not None} or range(
        len(names)
    )
    layer = {
        "data": {
            "class_names": names,
            "image_size": frame.height,
            "channels": frame.channels,
            "fit": frame.fit,
        },
        "generator": {"file": PHOTOS, "notice": None},
        "classifier": found.classifier.options.model_dump(),
        "scan": {"unlabelled": found.is_unlabelled},
        "search": {
            "classes": Ranges.parse(sorted(classes)),
            "schedules": ["adaptive"],
            "ladder": [1.0],
            "cutoff": None,
            "centre": None,
            "block_classes": None,
        },
    }
    settings = Settings.model_validate(merge_layers(settings.as_layer(), layer))
    return _without_colour_conditions(settings, frame.channels)


def _without_colour_conditions(settings: Settings, channels: int) -> Settings:
    colour = {name for name, condition in CONDITIONS.items() if condition.needs_colour}
    kept = [e for e in settings.scan.conditions if channels == 3 or split_entry(e)[0] not in colour]
    if not kept:
        raise InputError("The images are grey, and those conditions need colour. Choose others.")
    scan = settings.scan.model_copy(update={"conditions": tuple(kept)})
    return settings.model_copy(update={"scan": scan})


def _with_probe_options(
    request: Request, settings: Settings, referee: LoadedReferee | None, margin: float
) -> Settings:
    """Set the margin, and let the referee screen, wherever the user has not said otherwise."""
    layer, stated = settings.as_layer(), merge_layers(*request.given).get("probe", {})
    for name in settings.probe_specs:
        section = probe_section(name)
        if isinstance(settings.options(name), ScreenOptions) and "screen" not in stated.get(
            section, {}
        ):
            layer["probe"][section]["screen"] = "referee" if referee else False
        if "min_margin" in layer["probe"][section].keys() - stated.get(section, {}).keys():
            layer["probe"][section]["min_margin"] = margin
        layer["probe"][section]["centre"] = "global"
    settings = Settings.model_validate(layer)
    if settings.needs_referee and referee is None:
        raise InputError('There is no referee that could screen. Set screen = "none".')
    return settings


def _time_referee(referee: LoadedReferee | None, sample: Pixels) -> float:
    """Return the seconds that it takes for one changed image."""
    began, pixels = time.perf_counter(), sample[:4]
    if referee:
        referee.score_changes(pixels // 2, [0] * len(pixels), pixels)
    return (time.perf_counter() - began) / len(pixels)
