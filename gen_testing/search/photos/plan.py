"""Load and check all that a scan needs, before a run folder is touched."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.specs import short_name
from gen_testing.config.merging import merge_layers
from gen_testing.config.scan import PHOTOS
from gen_testing.config.schema import Settings, probe_section
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.conditions.base import compute_margin
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.options import ScreenOptions
from gen_testing.referees.factory import load_referee
from gen_testing.referees.features import FeatureExtractor, MissingFeaturesError
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.search import probe_setup
from gen_testing.search.examples import list_roles
from gen_testing.search.photos import referee_setup
from gen_testing.search.photos.catalogue import Catalogue, Frame, take_per_class
from gen_testing.search.photos.classifier_setup import ClassifierSetup, set_up_classifier
from gen_testing.search.photos.duration import Speed
from gen_testing.search.plan import Plan, build_classifier
from gen_testing.search.request import Request
from gen_testing.search.resuming import StoredRun
from gen_testing.sources.condition_choice import describe_own_conditions, split_entry
from gen_testing.sources.conditions import CONDITIONS, measure_light
from gen_testing.sources.factory import load_source
from gen_testing.sources.photos import Donor, Photo, PhotoSetup, PhotoSource
from gen_testing.sources.recipe import Seed
from gen_testing.store.rows import Example
from gen_testing.utils.log import note
from gen_testing.utils.ranges import Ranges

_MARGIN_SHARE, _MARGIN_LIMITS = 0.25, (0.1, 2.5)  # of the median lead on untouched photos
_PILOT_PHOTOS = 6
_DONORS_PER_CLASS = 4
_MAX_EXAMPLE_CLASSES = 100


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
        donors=list(_choose_donors(found)),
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
    query_seconds = _run_pilot(evaluator, found, setup)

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
        try:
            extractor = FeatureExtractor(device)
        except MissingFeaturesError as error:
            preflight.warnings.append(
                "There is no referee, so nothing checks that a find still shows its class, and no "
                f"label errors are marked. {error} Then scan into a new folder."
            )
        else:
            referee, warnings = referee_setup.fit_referee(
                extractor, catalogue, found.frame, settings.names
            )
            meta["photo_referee"] = referee_setup.store_referee(referee)
            preflight.warnings += warnings
    settings = _with_probe_options(request, settings, referee, _choose_margin(found))
    models = {"classifier": {"name": short_name(adapter.name), "sha256": found.classifier.sha256()}}
    plan = _assemble(request, settings, replace(evaluator, referee=referee), found.pixels, models)
    examples = list(_choose_examples(catalogue, found))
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


def _choose_margin(found: ClassifierSetup) -> float:
    """Scale the margin of a find to the model's logits, as the effect of a small shift is."""
    second, top = np.sort(found.logs, axis=1)[:, -2:].T
    return round(float(np.clip(_MARGIN_SHARE * np.median(top - second), *_MARGIN_LIMITS)), 1)


def _run_pilot(evaluator: Evaluator, found: ClassifierSetup, setup: PhotoSetup) -> float:
    """Set each condition's priority by its harm to a few photos. Return a query's seconds."""
    source, began = evaluator.source, time.perf_counter()
    assert isinstance(source, PhotoSource)
    rows = np.argsort(~found.is_right, kind="stable")[:_PILOT_PHOTOS]
    source.hold(found.pixels[rows])
    drops = []
    for row in rows:
        start = Photo(Seed(int(found.labels[row]), 0), "", "", found.pixels[row]).recipe
        recipes = [
            start.replace(conditions={name: source.caps[name]}) for name in source.conditions
        ]
        margins = np.clip(list(map(compute_margin, evaluator.evaluate([start, *recipes]))), -20, 20)
        drops.append((margins[0] - margins[1:]).clip(0))
    harm = np.mean(drops, axis=0)
    # The floor gives a condition that happened to spare these photos its turn at being first.
    priorities = harm / max(harm.max(initial=0), 1e-6) + 0.1
    setup.priorities.update(zip(source.conditions, priorities.round(1).tolist(), strict=True))
    return (time.perf_counter() - began) / (len(rows) * (len(source.conditions) + 1))


def _time_referee(referee: LoadedReferee | None, sample: Pixels) -> float:
    """Return the seconds that it takes for one changed image."""
    began, pixels = time.perf_counter(), sample[:4]
    if referee:
        referee.score_changes(pixels // 2, [0] * len(pixels), pixels)
    return (time.perf_counter() - began) / len(pixels)


def _choose_donors(found: ClassifierSetup) -> Iterator[Donor]:
    for label in np.unique(found.labels).tolist():
        for row in np.flatnonzero(found.labels == label)[:_DONORS_PER_CLASS]:
            yield Donor(
                label=label, file=found.items[row].file, light=measure_light(found.pixels[row])
            )


def _choose_examples(catalogue: Catalogue, found: ClassifierSetup) -> Iterator[Example]:
    """Choose photos for the panel that are unlikely to be scanned, and that are read right."""
    frame: Frame = found.frame
    if found.is_unlabelled:  # an attention check would need a label that can be trusted
        pixels = np.stack(
            [p for _, p in catalogue.read(catalogue.items[:-21:-1], frame)] or list(found.pixels)
        )
        labels = found.classifier.predictions(found.classifier.probabilities(pixels)).tolist()
        for label, image in dict(zip(labels, pixels, strict=True)).items():
            yield Example("example", label, "real", image)
        return
    classes = sorted({item.label for item in catalogue.items if item.label is not None})
    classes = classes[:: -(-len(classes) // _MAX_EXAMPLE_CLASSES)]
    roles = list_roles(len(found.classifier.names), len(classes))
    roles = (
        roles[:1]
        if len(classes) > 30
        else ["example", "check", "example", "practice", "check", "check"]
    )
    pool = [*catalogue.training, *reversed(catalogue.items)]
    for label in classes:
        if read := [
            p for _, p in catalogue.read(take_per_class(pool, len(roles) + 2, [label]), frame)
        ]:
            clarity = (
                found.classifier.probabilities(np.stack(read))[:, label] if len(roles) > 1 else [1]
            )
            for role, row in zip(roles, np.argsort(clarity, kind="stable")[::-1], strict=False):
                if role == "example" or clarity[row] > 0.5:
                    yield Example(role, label, "real", read[row])
