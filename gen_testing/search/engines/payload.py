"""All that a worker needs to search blocks, with the models inside, so that no disk is shared."""

import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.serialization import (
    SerializedModel,
    deserialize_adapter,
    serialize_adapter,
    serialize_file,
)
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.probes.evaluator import Evaluator
from gen_testing.referees.ensemble import load_referee
from gen_testing.search.blocks import search_block
from gen_testing.search.plan import Plan
from gen_testing.search.request import require_file
from gen_testing.sources.stylegan import StyleGanRenderer, load_conditional
from gen_testing.store.blocks import Block
from gen_testing.store.rows import BlockRows, block_to_rows
from gen_testing.utils.device import choose_device, describe_kernels
from gen_testing.utils.model_files import locate, sha256_of

Search = Callable[[Block], BlockRows]


@dataclass(frozen=True)
class Kit:
    settings: Settings
    models: dict[str, Any]
    sample: Pixels
    generator: SerializedModel
    classifier: SerializedModel
    referee: SerializedModel | None
    members: dict[str | None, SerializedModel]


def search_with(evaluator: Evaluator, settings: Settings, models: dict[str, Any]) -> Search:
    return lambda block: block_to_rows(block, search_block(block, settings, evaluator), models)


def pack(plan: Plan, *, leaves_machine: bool) -> bytes:
    settings, referee = plan.settings, plan.evaluator.referee
    packed = partial(serialize_adapter, leaves_machine=leaves_machine)
    members = zip(settings.referee.members, referee.members if referee else (), strict=True)
    kit = Kit(
        settings,
        plan.models,
        plan.sample,
        serialize_file(locate(require_file(settings, "generator"))),
        packed(plan.evaluator.classifier.adapter, settings.classifier.file),
        serialize_file(locate(settings.referee.file)) if settings.referee.file else None,
        {stated.file: packed(member.adapter, stated.file) for stated, member in members},
    )
    return pickle.dumps(kit)


def unpack(content: bytes, device_name: str) -> tuple[Search, str]:
    """The search, and the kernels that it runs on."""
    kit: Kit = pickle.loads(content)  # from the command that started this worker
    settings, device, referee = kit.settings, choose_device(device_name), None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file = kit.generator.write(folder)
        _check(kit, "generator", sha256_of(file))
        renderer = StyleGanRenderer(load_conditional(file), kit.sample.shape[1], device)
        adapter = deserialize_adapter(kit.classifier, folder, device)
        classifier = Classifier(adapter, settings.classifier, settings.names, kit.sample)
        if kit.classifier.kind != "object":
            _check(kit, "classifier", classifier.sha256())
        if settings.referee.is_named:
            moved = {"file": kit.referee and str(kit.referee.write(folder))}
            referee = load_referee(
                settings.referee.model_copy(update=moved),
                settings.names,
                kit.sample,
                device,
                lambda name, device: deserialize_adapter(kit.members[name], folder, device),
            )
            if all(member.kind != "object" for member in kit.members.values()):
                _check(kit, "referee", referee.sha256)
    rules = settings.acceptance, settings.search.margin
    evaluator = Evaluator(renderer, classifier, *rules, referee, settings.referee.min_score)
    return search_with(evaluator, settings, kit.models), describe_kernels(device)


def _check(kit: Kit, model: str, sha256: str) -> None:
    if sha256 != kit.models[model]["sha256"]:
        raise InputError(
            f"A worker got another {model} than the run's {kit.models[model]['name']}: its file "
            "has changed, or it answers differently each time that it is loaded. Put the run's "
            "own back, and run the command again."
        )
