"""A job: a workload with its classifier, referee and probes, loaded and checked."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.preflight import Preflight
from gen_testing.classifiers.loading import load_adapter
from gen_testing.config.request import Request
from gen_testing.config.schema import Settings
from gen_testing.probes.evaluator import Evaluator
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.runs.blocks import Block
from gen_testing.runs.database import open_store
from gen_testing.runs.resuming import StoredRun, describe_classifier
from gen_testing.runs.rows import BlockRows, Example, block_to_rows
from gen_testing.search.blocks import name_unmapped, search_arms
from gen_testing.sources.base import LoadedSource
from gen_testing.utils.device import choose_device
from gen_testing.utils.log import note, warn
from gen_testing.workloads.base import OnDraft, Stored, Workload, find_workload
from gen_testing.workloads.probe_setup import Probes, describe_custom_probes, load_probes


@dataclass(frozen=True)
class Job:
    """All that a search needs. Making one touches no run folder.

    Attributes:
        models: The name and the hash of each model, by role.
        preflight: Only of a new run, as are the `examples`.
    """

    workload: Workload
    evaluator: Evaluator
    probes: Probes
    models: dict[str, Any] = field(default_factory=dict)
    preflight: Preflight | None = None
    examples: Iterable[Example] = ()

    @classmethod
    def create(
        cls,
        kind: str,
        request: Request,
        device: torch.device,
        files: ExitStack,
        *,
        override_preflight: bool = False,
        on_draft: OnDraft | None = None,
        quiet: bool = False,
    ) -> Self:
        """Set up a new run of this kind. `files` must stay open while the job is used."""
        workload_type = find_workload(kind)

        @cache
        def load() -> Adapter:
            settings = workload_type.merge_settings(request, None)
            return load_adapter(request.name_classifier(settings), device)

        workload = workload_type.create(request, device, files, load)
        _introduce(workload, quiet=quiet)
        setup = replace(workload, on_draft=on_draft).set_up(load(), workload.settings.classifier)
        workload, classifier = workload.fit(setup)
        preflight = workload.check(setup, classifier)
        if not override_preflight:
            preflight.refuse(workload.advise(setup))
        for sentence in workload.describe_setup(setup):
            note(sentence)

        settings = _with_classifier(workload.settings, classifier, request)
        workload = workload.with_settings(settings.model_copy(update={"workload": kind}))
        referee, warnings = workload.load_referee(classifier)
        preflight.warnings += warnings
        workload = workload.resolve(classifier, referee)
        job = cls.assemble(workload, classifier, referee)
        return replace(
            job,
            models=job._describe_models(describe_classifier(classifier)),
            preflight=preflight,
            examples=workload.examples(classifier),
        )

    @classmethod
    def resume(
        cls,
        run: StoredRun,
        request: Request,
        device: torch.device,
        files: ExitStack,
        *,
        quiet: bool = False,
    ) -> Self:
        """Load a stored run's job, and check that it would go on as it began."""
        workload = restore_workload(run, request, device, files)
        _introduce(workload, quiet=quiet)
        with open_store(run.folder) as store:
            workload.check_unchanged(store)
        classifier, described = _load_classifier(run, workload)
        workload = workload.with_settings(_with_classifier(workload.settings, classifier, request))
        referee, warnings = workload.load_referee(classifier)
        workload = workload.resolve(classifier, referee)
        job = cls.assemble(workload, classifier, referee)
        models = job._describe_models(described)
        run.check_same_search(job.settings, models)
        if workload.keeps_referee and referee:
            run.check_model("referee", models["referee"])
        if models.get("referee") != run.models.get("referee"):
            for text in warnings:
                warn(text)
        return replace(job, models=models)

    @classmethod
    def assemble(
        cls, workload: Workload, classifier: Classifier, referee: LoadedReferee | None
    ) -> Self:
        """Build a job from a workload whose settings are final, and from its loaded models."""
        settings = workload.settings
        evaluator = Evaluator(
            workload.source,
            classifier,
            settings.acceptance,
            settings.search.margin,
            referee,
            settings.referee.min_score,
        )
        probes = load_probes(settings, workload.source, workload.request.objects)
        return cls(workload, evaluator, probes)

    @property
    def settings(self) -> Settings:
        return self.workload.settings

    @property
    def device(self) -> torch.device:
        return self.workload.device

    @property
    def kernels(self) -> str:
        return self.evaluator.source.kernels

    @property
    def is_thread_safe(self) -> bool:
        """Whether it runs on the CPU alone, and none of it is the user's own code."""
        evaluator = self.evaluator
        referee = evaluator.referee
        if self.device.type != "cpu" or describe_custom_probes(self.probes):
            return False
        if referee and not referee.is_thread_safe:
            return False
        return evaluator.source.is_thread_safe and evaluator.classifier.adapter.is_thread_safe

    def search_block(self, block: Block) -> BlockRows:
        evaluator = replace(self.evaluator, source=self.workload.source_for_block(block))
        starts = self.workload.list_starts(block)
        began = time.perf_counter()
        if evaluator.source.is_unconditional:
            evaluator, starts = evaluator.name_classes(starts, self.settings.labels)
        naming_seconds = time.perf_counter() - began
        result = search_arms(block, starts, self.settings, evaluator, self.probes)
        result = [
            arm._replace(seconds=arm.seconds + naming_seconds / len(result)) for arm in result
        ]
        rows = block_to_rows(block, result, self.models)
        errors = [flip.render for arm in result for trial in arm.trials for flip in trial.flips]
        errors += self.workload.add_rows(rows, result, evaluator)
        rows.tables["model_labels"] = list(name_unmapped(errors, evaluator, rows.images))
        return rows

    def _describe_models(self, classifier: dict[str, str]) -> dict[str, Any]:
        models = {"generator": _describe(self.evaluator.source), "classifier": classifier}
        if self.evaluator.referee:
            models["referee"] = _describe(self.evaluator.referee)
            if self.evaluator.referee.guide:
                models["guide"] = _describe(self.evaluator.referee.guide)
        return models | describe_custom_probes(self.probes) | self.workload.describe_code()


def restore_workload(
    run: StoredRun,
    request: Request,
    device: torch.device,
    files: ExitStack,
    roles: tuple[str, ...] | None = None,
) -> Workload:
    """Restore a run's workload. `roles` lists the models that will be loaded; by default all."""
    workload_type = find_workload(run.settings.workload)
    settings = workload_type.merge_settings(request, run.settings)
    run.check_loadable(request, settings, roles)
    meta, examples = run.read_workload(workload_type.meta_keys)
    stored = Stored(
        settings, meta, examples, lambda source: run.check_model("generator", _describe(source))
    )
    return workload_type.restore(request, stored, device, files)


def load_evaluator(run: StoredRun, request: Request) -> Evaluator:
    """Load only a run's image source and classifier, and none of the user's data."""
    roles = ("image source", "classifier")
    workload = restore_workload(run, request, choose_device(None), ExitStack(), roles)
    classifier, _ = _load_classifier(run, workload)
    settings = workload.settings
    with open_store(run.folder) as store:
        source = workload.source_for_explorer(store)
    return Evaluator(source, classifier, settings.acceptance, settings.search.margin)


def _load_classifier(run: StoredRun, workload: Workload) -> tuple[Classifier, dict[str, str]]:
    """Load and check a run's classifier. Return it with its name and hash."""
    settings = workload.settings
    adapter = load_adapter(workload.request.name_classifier(settings), workload.device)
    return run.load_classifier(adapter, settings, workload.typical_pixels)


def _introduce(workload: Workload, *, quiet: bool) -> None:
    line = workload.introduce()
    if line and not quiet:
        note(line)


def _with_classifier(settings: Settings, classifier: Classifier, request: Request) -> Settings:
    file = settings.classifier.file if request.live is None else None
    return settings.model_copy(update={"classifier": classifier.options.replace(file=file)})


def _describe(model: LoadedSource | LoadedReferee) -> dict[str, str]:
    return {"name": model.name, "sha256": model.sha256}
