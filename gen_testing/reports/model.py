"""The whole report as nested models, whose `model_dump` is the JSON of docs/formats.md."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from gen_testing.probes.field import FIELD_PROBE
from gen_testing.reports.counts import Arm, CountedRun, Counts, sum_counts
from gen_testing.reports.distances import Diversity, DiversityMeter
from gen_testing.reports.figures import Figures, Inline
from gen_testing.reports.sections.base import RunReport
from gen_testing.reports.totals.diversity import Diversities, Rung
from gen_testing.reports.totals.estimates import Estimates, Estimator, RefereeCheck
from gen_testing.reports.totals.frontiers import Frontier, iter_frontiers
from gen_testing.reports.totals.search import Search, describe_search
from gen_testing.reports.totals.validation import Agreement, Judged, Validation, Votes
from gen_testing.reports.verdicts import Verdicts
from gen_testing.reports.wording import format_number

REPORT_VERSION = 1


class Totals(Figures):
    """The figures of one arm, or of all arms."""

    counts: Annotated[Counts, Inline()]
    judged: Annotated[Judged, Inline()]
    agreement: Annotated[Agreement, Inline()]
    estimates: Annotated[Estimates, Inline()]
    distances: Annotated[Diversity, Inline()]
    valid_distances: Annotated[Diversity, Inline("valid_")]


class ArmFigures(Totals):
    search: Annotated[Search, Inline()]
    ladder: list[Rung]

    def describe_field_cost(self, votes: Votes) -> str | None:
        """Say what a fault among the field photos took, if this is their arm and it has one."""
        if self.search.probe != FIELD_PROBE or not self.judged.seeds_per_valid:
            return None
        noun = "confirmed fault" if votes.vote_origin == "person" else "valid input"
        photos = self.judged.format_seeds_per_valid(self.counts.seeds)
        answers = format_number(self.judged.answers_per_valid)
        return f"Each {noun} in the field took {photos} photos and {answers} answers."


class RunFigures(Figures):
    run: str
    complete: bool
    seeds_searched: int
    seeds_planned: int
    target: int | None
    class_names: list[str]
    data_names: list[str]
    models: dict[str, dict[str, Any]]
    notice: str | None
    preflight: dict[str, Any] | None
    sections: Annotated[dict[str, Any], Inline()]  # the figures of each, by its key
    referee_check: RefereeCheck | None


class ReportFigures(Totals):
    version: int = REPORT_VERSION
    votes: Annotated[Votes, Inline()]
    diversity_caveat: str | None
    arms: list[ArmFigures]
    frontiers: list[Frontier]
    runs: list[RunFigures]

    def list_warnings(self) -> list[str]:
        """Return what casts doubt on the verdicts, or on the referee."""
        return self.votes.list_warnings() + self.estimates.list_warnings(self.counts, self.judged)


class Summary(NamedTuple):
    """All that is known of some runs. `reports` can be used only while their stores are open."""

    figures: ReportFigures
    reports: list[RunReport]
    verdicts: Verdicts


def summarize(
    runs: Sequence[CountedRun], verdicts: Verdicts, meter: DiversityMeter | None = None
) -> Summary:
    """Compute every figure. Without a meter, diversity is not measured."""
    reports = [RunReport(run, verdicts) for run in runs]
    diversities = Diversities(reports, verdicts, meter)
    validation = Validation(verdicts)
    estimator = Estimator(runs, verdicts)
    all_arms = [arm for run in runs for arm in run.counted_arms]

    def add_up(arm: Arm | None) -> Totals:
        arms = [arm] if arm else all_arms
        return Totals(
            counts=sum_counts(arms),
            judged=validation.count_verdicts(arms),
            agreement=validation.measure_agreement(arms),
            estimates=estimator.estimate(arms),
            distances=diversities.of_all(arm),
            valid_distances=diversities.of_valid(arm),
        )

    def describe_arm(arm: Arm) -> ArmFigures:
        ladder = diversities.list_rungs(arm)
        return ArmFigures(**dict(add_up(arm)), search=describe_search(arm), ladder=ladder)

    figures = ReportFigures(
        **dict(add_up(None)),
        votes=validation.summarize_votes(),
        diversity_caveat=diversities.describe_caveat(),
        arms=list(map(describe_arm, all_arms)),
        frontiers=list(iter_frontiers(runs, verdicts)),
        runs=[_describe_run(report, estimator) for report in reports],
    )
    return Summary(figures, reports, verdicts)


def _describe_run(report: RunReport, estimator: Estimator) -> RunFigures:
    run = report.run
    preflight = None
    if run.preflight:
        preflight = run.preflight | {"overridden": bool(run.preflight["problems"])}
    return RunFigures(
        run=str(run.path),
        complete=run.is_complete,
        seeds_searched=run.seeds_searched,
        seeds_planned=run.seeds_planned,
        target=run.settings.search.target,
        class_names=run.class_names,
        data_names=run.data_names,
        models=run.models,
        notice=run.settings.generator.notice,
        preflight=preflight,
        sections=report.collect_figures(),
        referee_check=estimator.checks.get(run.number),
    )
