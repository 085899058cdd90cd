"""The figures that come from the referee. None of them is a verdict."""

from collections.abc import Sequence

import numpy as np

from gen_testing.reports.counts import Arm, CountedRun, Counts
from gen_testing.reports.figures import Figures, ratio
from gen_testing.reports.totals.validation import Judged
from gen_testing.reports.verdicts import JudgedArm, Verdicts
from gen_testing.reports.wording import format_interval, format_number
from gen_testing.stats.prediction_powered import (
    Count,
    Floats,
    Stratum,
    compute_auc,
    estimate_valid_count,
    recalibrate,
)


class Estimates(Figures):
    estimated_valid: int | None = None
    seeds_per_estimated_valid: float | None = None
    mean_score: float | None = None
    assisted_valid: float | None = None  # by the scores and a sample's verdicts together
    assisted_valid_interval: list[float] | None = None

    def describe_assisted(self, counts: Counts) -> str:
        return (
            f"With the referee's scores, an estimated {format_number(self.assisted_valid)} of all "
            f"{counts.candidates:,} candidates are valid "
            f"{format_interval(self.assisted_valid_interval)}."
        )

    def list_warnings(self, counts: Counts, judged: Judged) -> list[str]:
        """Warn if the verdicts leave no room for as many valid inputs as the referee estimates."""
        most = self._bound_valid_count(counts, judged)
        if most is None or self.estimated_valid is None or most >= 0.9 * self.estimated_valid:
            return []
        disputes = ", counting the disputed" if judged.disputed else ""
        return [
            f"The verdicts speak against the referee: it estimates {self.estimated_valid:,} valid, "
            f"and they allow for {most:,.0f} at most{disputes}. Trust its scores, and the "
            "weaknesses that rest on them, less."
        ]

    def _bound_valid_count(self, counts: Counts, judged: Judged) -> float | None:
        """Return the most valid inputs that the verdicts allow, if every dispute ends as valid."""
        valid_or_disputed = (judged.valid or 0) + (judged.disputed or 0)
        if judged.basis == "complete":
            return valid_or_disputed
        if not self.assisted_valid_interval:
            return None
        cost = judged.seeds_per_valid_with_disputed
        disputed = counts.seeds / cost - (judged.valid_estimate or 0) if cost else 0
        unjudged = counts.candidates - judged.validated
        return min(self.assisted_valid_interval[1] + disputed, valid_or_disputed + unjudged)


class RefereeCheck(Figures):
    """How well a run's scores foretold its verdicts."""

    images: int
    auc: float | None
    brier: float
    brier_recalibrated: float


class Estimator:
    """Computes these figures for any arms. Each run's referee is recalibrated on that run."""

    def __init__(self, runs: Sequence[CountedRun], verdicts: Verdicts) -> None:
        self.checks: dict[int, RefereeCheck] = {}  # by the run's number
        self._judged = verdicts.arms
        self._strata: dict[Arm, Stratum] = {}
        for run in runs:
            if verdicts.origin and run.has_referee:
                self._recalibrate(run)

    def estimate(self, arms: Sequence[Arm]) -> Estimates:
        """Nothing is measured unless every arm has a referee's scores."""
        if not all(map(_has_scores, arms)):
            return Estimates()
        candidates = [candidate for arm in arms for candidate in arm.candidates]
        accepted = sum(candidate.is_estimated_valid for candidate in candidates)
        assisted = self._count_assisted(arms) if self._judged else None
        return Estimates(
            estimated_valid=accepted,
            seeds_per_estimated_valid=ratio(sum(arm.counts.seeds for arm in arms), accepted),
            mean_score=ratio(sum(c.score or 0 for c in candidates), len(candidates)),
            assisted_valid=assisted.estimate if assisted else None,
            assisted_valid_interval=[assisted.low, assisted.high] if assisted else None,
        )

    def _count_assisted(self, arms: Sequence[Arm]) -> Count | None:
        """This needs a random sample, and is pointless where every candidate is judged."""
        bases = {self._judged[arm].basis for arm in arms}
        if "bound" in bases or "sample" not in bases:
            return None
        ordered = sorted(arms, key=lambda arm: arm.sort_key)
        strata = [self._strata[arm] for arm in ordered]
        # Verdicts outside the sample do not enter the estimate, but they limit it.
        least = np.array([self._judged[arm].outcomes.count("valid") for arm in ordered])
        most = least + [self._judged[arm].outcomes.count(None) for arm in ordered]
        each = [estimate_valid_count([stratum]) for stratum in strata]
        estimate = float(np.clip([count.estimate for count in each], least, most).sum())
        joint = each[0] if len(each) == 1 else estimate_valid_count(strata)
        low, high = np.clip([joint.low, joint.high], least.sum(), most.sum()).tolist()
        return Count(estimate, min(low, estimate), max(high, estimate))

    def _recalibrate(self, run: CountedRun) -> None:
        arms = list(filter(_has_scores, run.counted_arms))
        if not arms:
            return
        candidates = [candidate for arm in arms for candidate in arm.candidates]
        verdicts = np.concatenate([_get_sampled_verdicts(self._judged[arm]) for arm in arms])
        # Arms can share an image. It is fitted once, so that no copy gives its verdict away.
        keys = [f"{c.image_key} {c.label}" for c in candidates]
        _, first, rows = np.unique(keys, return_index=True, return_inverse=True)
        scores = np.array([candidates[n].score or 0 for n in first], dtype=np.float64)
        valid = np.full(len(first), np.nan)
        np.fmax.at(valid, rows, verdicts)
        predicted = recalibrate(scores, valid)
        ends = np.cumsum([len(arm.candidates) for arm in arms])[:-1]
        strata = map(Stratum, np.split(predicted[rows], ends), np.split(verdicts, ends))
        self._strata.update(zip(arms, strata, strict=True))
        is_judged = np.isfinite(valid)
        if is_judged.any():
            self.checks[run.number] = RefereeCheck(
                images=int(is_judged.sum()),
                auc=compute_auc(scores, valid),
                brier=float(np.square(scores - valid)[is_judged].mean()),
                brier_recalibrated=float(np.square(predicted - valid)[is_judged].mean()),
            )


def _has_scores(arm: Arm) -> bool:
    """Field photos have none if the run's referee is not trusted on them."""
    is_unscored = bool(arm.candidates) and all(c.score is None for c in arm.candidates)
    return arm.run.has_referee and not is_unscored


def _get_sampled_verdicts(judged: JudgedArm) -> Floats:
    """Return 0 or 1 for each candidate that was drawn for this arm and judged, and else NaN."""
    columns = judged.data.candidates
    return np.where((columns.has_verdict > 0) & (columns.weight > 0), columns.valid, np.nan)
