"""The errors that conditions cause in a scan: their rates, and the search's finds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from statistics import mean

from gen_testing.referees.options import FITTED_REFEREE
from gen_testing.reports.figures import Figures
from gen_testing.reports.gallery import RunCards
from gen_testing.reports.sections.base import Section
from gen_testing.reports.wording import format_table
from gen_testing.runs import photo_queries
from gen_testing.runs.run import Candidate
from gen_testing.sources.condition_choice import read_caps
from gen_testing.sources.conditions import describe_severity
from gen_testing.stats.proportions import exact_interval
from gen_testing.utils.formatting import format_count

_WORST = 4  # conditions that are named
_IN_SUMMARY = 3
_TERMINAL_ROWS = 6


class Rate(Figures):
    """The errors that one condition causes at one severity."""

    severity: float
    amount: str
    photos: int
    errors: int
    error_rate: float
    error_rate_interval: list[float]
    estimated_valid: int | None

    def format(self) -> str:
        low, high = self.error_rate_interval
        return f"{self.error_rate:.0%} ({100 * low:.0f}-{high:.0%})"


class Condition(Figures):
    condition: str
    rates: list[Rate]
    finds_alone: int
    finds_combined: int

    @property
    def finds(self) -> int:
        return self.finds_alone + self.finds_combined

    @property
    def errors(self) -> int:
        return sum(rate.errors for rate in self.rates)

    @property
    def valid_errors(self) -> int:
        """The errors that still show the class. Without a referee, all are taken to."""
        return sum(r.errors if r.estimated_valid is None else r.estimated_valid for r in self.rates)


class ConditionFigures(Figures):
    scanned: int
    read_right: int
    doubted_by_referee: int
    searched: int
    with_find: int
    with_single_condition: int
    rejected_by_people: int
    referee_accuracy: float | None
    conditions: list[Condition]  # the most harmful first


class Conditions(Section):
    """Its figures are part of `runs[].photos`."""

    template = "sections/conditions.html"

    @property
    def is_shown(self) -> bool:
        return bool(self.measured.scanned)

    @cached_property
    def measured(self) -> ConditionFigures:
        store = self.run.store
        min_score = self.run.settings.referee.min_score
        with store.transaction():
            counts = photo_queries.count_photos(store, min_score)
            rates = photo_queries.read_rates(store, min_score)
        candidates = self.run.search_candidates
        finds = [find for find in candidates if not self._is_rejected(find)]
        with_find = len({find.seed for find in finds})
        return ConditionFigures(
            scanned=counts.scanned,
            read_right=counts.right,
            doubted_by_referee=counts.doubted,
            searched=counts.searched,
            with_find=with_find,
            with_single_condition=len({find.seed for find in finds if len(find.conditions) < 2}),
            rejected_by_people=len({find.seed for find in candidates}) - with_find,
            referee_accuracy=store.optional_meta(FITTED_REFEREE).get("spec", {}).get("accuracy"),
            conditions=self._measure_conditions(rates, finds),
        )

    @cached_property
    def filters(self) -> dict[str, str]:
        """Those that select the finds that are counted here."""
        is_any_rejected = any(map(self._is_rejected, self.run.search_candidates))
        return {"verdict": "standing"} if is_any_rejected else {}

    def add_cards(self, cards: RunCards) -> None:
        for find in self.run.search_candidates if self.filters else ():
            if not self._is_rejected(find):
                tag = cards.gallery.tag("verdict", "standing", "not rejected by people", True)
                cards.tags[find.id].append(tag)

    def _is_rejected(self, find: Candidate) -> bool:
        """Whether people rejected it. Votes of other origins must not change these figures."""
        if self.verdicts.origin != "person":
            return False
        return self.verdicts.get(find) not in (None, "valid", "disputed")

    def _measure_conditions(
        self, rows: Sequence[photo_queries.RateRow], finds: Sequence[Candidate]
    ) -> list[Condition]:
        conditions = []
        for name in read_caps(self.run.settings.scan.conditions):
            sizes = [len(find.conditions) for find in finds if name in dict(find.conditions)]
            condition = Condition(
                condition=name,
                rates=[self._describe_rate(row) for row in rows if row.condition == name],
                finds_alone=sizes.count(1),
                finds_combined=len(sizes) - sizes.count(1),
            )
            conditions.append(condition)
        return sorted(conditions, key=lambda c: (c.valid_errors, c.errors, c.finds), reverse=True)

    def _describe_rate(self, row: photo_queries.RateRow) -> Rate:
        return Rate(
            severity=row.severity,
            amount=describe_severity(row.condition, row.severity),
            photos=row.photos,
            errors=row.errors,
            error_rate=row.errors / row.photos,
            error_rate_interval=exact_interval(row.errors / row.photos, row.independent),
            estimated_valid=(row.estimated_valid or 0) if self.run.has_referee else None,
        )

    @property
    def worst(self) -> list[Condition]:
        """The most harmful conditions among those that caused an error in the rate sample."""
        return [each for each in self.measured.conditions if each.valid_errors][:_WORST]

    @property
    def worst_rate(self) -> float | None:
        """The share that one of `worst` makes wrong, on average over them and their severities."""
        if not self.sampled:
            return None
        shares = [each.valid_errors / sum(r.photos for r in each.rates) for each in self.worst]
        return mean(shares or [0.0])

    @property
    def sampled(self) -> int:
        """The number of photos from which the rates are measured."""
        return max((rate.photos for c in self.measured.conditions for rate in c.rates), default=0)

    def name_commonest(self) -> str:
        """Name the two conditions that have the most finds."""
        finds = Counter({each.condition: each.finds for each in self.measured.conditions})
        return " and ".join(name for name, count in finds.most_common(2) if count)

    def describe_conditions(self) -> str:
        caps = read_caps(self.run.settings.scan.conditions).items()
        return ", ".join(name if cap == 1 else f"{name} up to {cap:g}" for name, cap in caps)

    def describe_search(self) -> str:
        """Say for how many photos the search has a find. That is no error rate."""
        photos = self.measured
        outcome = "is misread" if self.report.source.has_labels else "gets another answer"
        kept = ", in which the referee still sees the class" if self.run.has_referee else ""
        count = f"{photos.with_find:,}" if photos.with_find else "none"
        text = (
            f"The search changed {self._count_right(photos.searched)}. For {count} "
            f"of them it has a find: a copy that {outcome} by a wide margin{kept}."
        )
        combined = photos.with_find - photos.with_single_condition
        if combined:
            text += f" For {combined:,} of these, that takes two or three conditions together."
        if photos.rejected_by_people:
            text += f" That leaves out {photos.rejected_by_people:,} whose finds people rejected."
        return text

    def describe_rates(self) -> str:
        """Say what the rates are, and why they are higher than the share with a find."""
        hidden = " and hidden objects" if self.run.has_referee else ""
        errors = "errors that still show the class" if self.run.has_referee else "errors"
        sizes = {rate.photos for each in self.measured.conditions for rate in each.rates}
        most = "up to " if len(sizes) > 1 else ""
        return (
            f"The rates are of a random sample of {most}{self._count_right(self.sampled)}. They "
            f"count every error, also narrow ones{hidden}, which are no finds. The conditions are "
            f"sorted by their {errors}, over all severities."
        )

    def _count_right(self, count: int) -> str:
        photos = format_count(count, "labelled photo" if self.run.has_field else "photo")
        return f"{photos} that it reads right" if self.report.source.has_labels else photos

    def _describe_worst(self) -> str:
        harmful = [each for each in self.measured.conditions if each.errors]
        if not harmful:
            return f"No condition caused an error in a sample of {self._count_right(self.sampled)}."
        by_rate = attrgetter("error_rate")
        peaks = {each.condition: max(each.rates, key=by_rate) for each in harmful}
        names = sorted(peaks, key=lambda name: peaks[name].error_rate, reverse=True)
        rates = [f"{name} {peaks[name].format()}" for name in names[:_IN_SUMMARY]]
        return (
            "The worst conditions, and how many photos become wrong at their worst severity: "
            f"{', '.join(rates)}. Some copies may no longer show their class."
        )

    def format_lines(self) -> Iterator[str]:
        if not self.is_shown:
            return
        yield self.describe_search()
        if self.sampled:
            yield self._describe_worst()

    def format_details(self) -> Iterator[str]:
        sampled = [condition for condition in self.measured.conditions if condition.rates]
        if not sampled:
            return
        rows = [["condition", "at its strongest", "become wrong (95% interval)", "finds"]]
        for each in sampled[:_TERMINAL_ROWS]:
            rate = each.rates[-1]
            rows.append([each.condition, rate.amount, rate.format(), f"{each.finds:,}"])
        yield from format_table(rows, gap=3)
        more = f" The report has all {len(sampled)}." if len(sampled) > _TERMINAL_ROWS else ""
        yield self.describe_rates() + more
