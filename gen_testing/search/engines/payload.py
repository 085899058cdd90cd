"""All that a worker needs to search blocks, with the models inside, so that no disk is shared."""

import copy
import pickle
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.serialization import (
    SerializedModel,
    deserialize_adapter,
    serialize_adapter,
    serialize_file,
    serialize_folder,
)
from gen_testing.config.request import Request
from gen_testing.config.schema import GeneratorSection
from gen_testing.errors import InputError
from gen_testing.referees.ensemble import EnsembleReferee
from gen_testing.referees.factory import load_guide, load_referee
from gen_testing.referees.feature_referee import FeatureReferee
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.blocks import Block
from gen_testing.runs.rows import BlockRows
from gen_testing.search.job import Job
from gen_testing.utils.device import choose_device
from gen_testing.utils.model_files import locate
from gen_testing.utils.user_code import UserObjects, name_in_spec
from gen_testing.workloads.base import Stored, find_workload

_SAMPLE = 32


@dataclass(frozen=True)
class WorkerPayload:
    stored: Stored
    models: dict[str, Any]
    classifier: SerializedModel
    members: dict[str | None, SerializedModel]  # of the referee
    files: dict[str, SerializedModel]  # of the generator, the referee and the guide, by spec
    objects: dict[str, bytes]  # the user's own, by spec
    feature_referee: FeatureReferee | None  # whole, since a node may not reach the model's hub


def pack(job: Job, *, leaves_machine: bool) -> bytes:
    settings = job.settings
    workload = job.workload
    referee = job.evaluator.referee
    members = {}
    if isinstance(referee, EnsembleReferee):
        for stated, member in zip(settings.referee.members, referee.members, strict=True):
            members[stated.file] = serialize_adapter(
                member.adapter, stated.file, leaves_machine=leaves_machine
            )
    adapter = job.evaluator.classifier.adapter
    payload = WorkerPayload(
        Stored(settings, workload.meta, workload.typical_pixels[:_SAMPLE]),
        job.models,
        serialize_adapter(adapter, settings.classifier.file, leaves_machine=leaves_machine),
        members,
        _serialize_files(job),
        workload.request.objects.serialize(),
        _on_cpu(referee) if isinstance(referee, FeatureReferee) else None,
    )
    return pickle.dumps(payload)


def _serialize_files(job: Job) -> dict[str, SerializedModel]:
    options = job.settings.referee
    generator = job.settings.generator.file
    source = job.evaluator.source
    files = {}
    if generator and source.files:
        files[generator] = serialize_folder(source.name, source.files)
    for spec in (generator, None if options.is_text else options.file, options.guide):
        if spec and spec not in files and not name_in_spec(spec):
            files[spec] = serialize_file(locate(spec))
    return files


def unpack(content: bytes, device_name: str) -> tuple[Callable[[Block], BlockRows], str]:
    """Load the job. Return its search, and a description of the kernels that it runs on."""
    payload: WorkerPayload = pickle.loads(content)  # from the command that started this worker
    device = choose_device(device_name)
    settings = payload.stored.settings
    request = Request([], names_config=False, objects=UserObjects.deserialize(payload.objects))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generator = GeneratorSection(file=_write(payload, settings.generator.file, folder))
        local_settings = settings.model_copy(update={"generator": generator})
        stored = payload.stored._replace(settings=local_settings)
        if settings.generator.file not in payload.objects:
            stored = stored._replace(
                check_generator=lambda source: _check(payload, "generator", source.sha256)
            )
        workload = find_workload(settings.workload).restore(request, stored, device, ExitStack())
        adapter = deserialize_adapter(payload.classifier, folder, device)
        classifier = Classifier(adapter, settings.classifier, settings.names, stored.examples)
        if payload.classifier.kind != "object":
            _check(payload, "classifier", classifier.sha256())
        referee = _load_referee(payload, request.objects, folder, device)
        guide = _write(payload, settings.referee.guide, folder)
        if referee and guide and "guide" in payload.models:
            referee.guide = load_guide(guide, settings.names, stored.examples, device)
            _check(payload, "guide", referee.guide.sha256)
    job = replace(Job.assemble(workload, classifier, referee), models=payload.models)
    return job.search_block, job.kernels


def _load_referee(
    payload: WorkerPayload, objects: UserObjects, folder: Path, device: torch.device
) -> LoadedReferee | None:
    if payload.feature_referee:
        payload.feature_referee.extractor.model.to(device)
        return payload.feature_referee
    settings = payload.stored.settings
    if not settings.referee.is_named:
        return None
    spec = settings.referee.file
    referee = load_referee(
        settings.referee.model_copy(update={"file": _write(payload, spec, folder)}),
        settings.names,
        payload.stored.examples,
        device,
        objects,
        lambda name, device: deserialize_adapter(payload.members[name], folder, device),
    )
    has_objects = any(member.kind == "object" for member in payload.members.values())
    if not has_objects and spec not in payload.objects:
        _check(payload, "referee", referee.sha256)
    return referee


def _write(payload: WorkerPayload, spec: str | None, folder: Path) -> str | None:
    """Write the file that a spec names, if it names one. Return the spec for this machine."""
    return str(payload.files[spec].write(folder)) if spec in payload.files else spec


def _on_cpu(referee: FeatureReferee) -> FeatureReferee:
    """Return a copy that a worker without this GPU can unpickle."""
    copied = copy.deepcopy(referee)
    copied.extractor.model.cpu()
    copied.guide = None
    return copied


def _check(payload: WorkerPayload, model: str, sha256: str) -> None:
    if sha256 != payload.models[model]["sha256"]:
        raise InputError(
            f"A worker got another {model} than the run's {payload.models[model]['name']}: its "
            "file has changed, or it answers differently each time that it is loaded. Put the "
            "run's own back, and run the command again."
        )
