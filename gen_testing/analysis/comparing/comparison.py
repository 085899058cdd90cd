"""A comparison: a workload's sample, a set-up for each model, and the figures of the result."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from gen_testing.analysis.comparing import changes, differences, extent, verdict
from gen_testing.analysis.comparing.feeds import Feeds, agree_on_feeds
from gen_testing.analysis.comparing.models import Model
from gen_testing.analysis.comparing.page import list_pictures, render_comparison
from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.config.request import Request
from gen_testing.errors import InputError
from gen_testing.results import Compared
from gen_testing.workloads.answers import Answers
from gen_testing.workloads.base import Workload, find_workload

COMPARISON_VERSION = 1


def run_comparison(
    kind: str,
    request: Request,
    models: list[Model],
    device: torch.device,
    page: Path,
    *,
    limit: int | None,
    max_loss: float | None,
    override_preflight: bool,
    quiet: bool,
) -> tuple[Compared, str]:
    """Return the result, and the content of its page."""
    stopping = differences.plan_stopping(limit, max_loss)
    names = [model.name for model in models]
    with ExitStack() as files:
        workload = find_workload(kind).create(request, device, files, lambda: models[0].adapter)
        setups = _set_up_models(workload, models)
        feeds = agree_on_feeds(setups, names, override_preflight=override_preflight)
        answers = workload.sample(feeds.setups, stopping, quiet=quiet)
        result, changed = _summarize(answers, feeds, names, page, max_loss)
        result = result.with_pictures(list_pictures(answers, names))
        return result, render_comparison(result, answers, changed)


def _set_up_models(workload: Workload, models: list[Model]) -> list[ClassifierSetup]:
    """Where no labelled data names the classes, they are those of the first model."""
    first = workload.set_up(models[0].adapter, models[0].options)
    if workload.request.names_field and not workload.request.names_data:
        data = workload.settings.data.model_copy(update={"class_names": first.class_names})
        workload = workload.with_settings(workload.settings.model_copy(update={"data": data}))
    others = [workload.set_up(model.adapter, model.options) for model in models[1:]]
    for model, setup in zip(models[1:], others, strict=True):
        if setup.class_names != first.class_names:
            raise InputError(
                f"{model.name} has other classes than {models[0].name}. Name each model's with "
                "--labels, or pass labelled photos with --data."
            )
    return [first, *others]


def _summarize(
    answers: Answers, feeds: Feeds, names: list[str], page: Path, max_loss: float | None
) -> tuple[Compared, list[changes.Change]]:
    weaknesses = [changes.find_weaknesses(answers, number) for number in range(len(names))]
    models: list[dict[str, Any]] = [
        {
            "name": name,
            "sha256": classifier.sha256(),
            "preprocessing": classifier.options.describe(),
        }
        | differences.describe_rates(answers, number)
        | {"weaknesses": [changes.describe(each, answers) for each, _ in weaknesses[number]]}
        for number, (name, classifier) in enumerate(zip(names, answers.classifiers, strict=True))
    ]
    pairs = differences.compare_pairs(answers)
    ranking = differences.rank_models(models, pairs) if answers.has_verdict else []
    changed = list(changes.list_changes(answers, weaknesses))
    with_baseline = [pair for pair in pairs if pair["first"] == 0]
    worse = [pair["second"] for pair in with_baseline if pair["outcome"] in ("worse", "mixed")]
    possible_loss = max((pair["possible_loss"] for pair in with_baseline), default=1.0)
    seems_worse = "worse" in map(differences.find_apparent_outcome, with_baseline)
    if max_loss is None:
        is_accepted = not worse and not seems_worse
    else:
        is_accepted = possible_loss <= max_loss / 100
    has_lost_class = any(pair["lost_classes"] for pair in with_baseline)
    # A model that reads badly however it is fed is worse, whatever its input should be.
    is_hopeless = any(feeds.setups[number].is_weak for number in worse)
    feeds_differ = bool(feeds.differences) and not is_hopeless
    result = Compared(
        version=COMPARISON_VERSION,
        verdict=verdict.state_verdict(models, pairs, ranking, answers, feeds),
        is_worse=bool(worse),
        seems_worse=seems_worse,
        ok=answers.has_verdict and is_accepted and not has_lost_class and not feeds_differ,
        max_loss=max_loss,
        possible_loss=possible_loss,
        feeds_differ=feeds_differ,
        sample=extent.describe_sample(answers),
        images_used=extent.count_used(answers),
        images_available=extent.count_available(answers),
        next_step=extent.suggest_next_step(pairs, answers, max_loss),
        measured_on=answers.scored_set.key,
        field=verdict.describe_field(answers),
        class_names=list(answers.class_names),
        models=models,
        ranking=ranking,
        differences=pairs,
        weakness_changes=[change.figures for change in changed],
        warnings=feeds.warnings,
        notes=feeds.notes,
        page=str(page),
    )
    return result, changed
