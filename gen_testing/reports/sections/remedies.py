"""What to change in the training, by where a scan's classifier loses the most.

Losses are compared in points of accuracy. That of the conditions is the mean over the four worst
and their severities, without the errors in which the referee sees no class. The advice is:
- Train on the field photos, if the model is worse on them beyond chance. Where the referee's errors
  could explain the loss, it must be 5 points, and twice their likely share.
- Have people judge a sample, if the accuracy in the field cannot be told.
- Otherwise mend the errors on untouched photos, if they cost more than the conditions.
- Then train with a transform of the worst conditions.
"""

from collections.abc import Iterator
from functools import cached_property
from math import hypot
from typing import NamedTuple

import numpy as np

from gen_testing.reports.sections.base import Section, Step
from gen_testing.reports.sections.conditions import Conditions
from gen_testing.reports.sections.field import Field
from gen_testing.reports.sections.untouched import Untouched
from gen_testing.reports.wording import format_caps, format_points
from gen_testing.sources.condition_choice import read_caps
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.stats.proportions import count_independent, exact_interval
from gen_testing.utils.formatting import format_count, quote_path
from gen_testing.utils.paths import shorten_path

_EXPORT = "gen-testing export {} --for-training --out field-training"
_NAMED_CLASSES = 3
_NOTABLE_LOSS = 0.05  # in the field


class Loss(NamedTuple):
    """A share of all photos, with its 95% interval."""

    share: float
    low: float
    high: float


def measure_loss(
    before: float, before_interval: list[float], after: float, after_interval: list[float]
) -> Loss:
    """Return the fall between two independent accuracies, with Newcombe's interval."""
    share = before - after
    low = share - hypot(before - before_interval[0], after_interval[1] - after)
    high = share + hypot(before_interval[1] - before, after - after_interval[0])
    return Loss(share, low, high)


class Remedies(Section):
    @property
    def condition_loss(self) -> float | None:
        """The accuracy that one of the worst conditions costs, on average."""
        rate = self.report.get(Conditions).worst_rate
        accuracy = self.report.get(Untouched).measured.accuracy
        return None if rate is None else rate * (1 if accuracy is None else accuracy)

    @cached_property
    def field_loss(self) -> Loss | None:
        """The fall from the labelled photos' accuracy or, without any, from 100%."""
        field = self.report.find(Field)
        if field is None or field.needs_people:
            return None
        assert field.told.accuracy is not None and field.told.interval is not None
        return self._measure_fall(field.told.accuracy, field.told.interval)

    def _measure_fall(self, accuracy: float, interval: list[float]) -> Loss:
        labelled = self.report.get(Untouched).measured
        if labelled.accuracy is None or labelled.accuracy_interval is None:
            return measure_loss(1, [1, 1], accuracy, interval)
        return measure_loss(labelled.accuracy, labelled.accuracy_interval, accuracy, interval)

    @cached_property
    def advises_field(self) -> bool:
        """Whether its loss is sure, or is notable and in doubt only for the referee's errors."""
        loss = self.field_loss
        if loss is None or loss.low > 0:
            return loss is not None
        field = self.report.get(Field)
        accuracy = field.told.accuracy
        least = max(_NOTABLE_LOSS, 2 * field.told.trust.error)
        if accuracy is None or field.told.basis != "referee" or loss.share < least:
            return False
        count = count_independent(np.array([photo.unit for photo in field.photos]))
        return self._measure_fall(accuracy, exact_interval(accuracy, count)).low > 0

    def list_steps(self) -> Iterator[Step]:
        if not self.run.is_complete:  # the largest loss is not known yet
            return
        loss = self.field_loss
        if self.run.has_field and loss is None:  # it may be the largest, so people come first
            yield from (step._replace(is_first=False) for step in self._mend_untouched())
            return
        if loss and self.advises_field:
            yield self._mend_field(loss)
            if loss.share < (self.condition_loss or 0):
                yield from self._mend_conditions()
            return
        if loss and self._has_labelled:
            yield self._lead(self._describe_unclear_loss(loss))
        yield from self._mend_untouched()
        yield from self._mend_conditions()

    @property
    def _has_labelled(self) -> bool:
        return self.report.get(Untouched).measured.accuracy is not None

    def _lead(self, text: str) -> Step:
        return Step(text, [], is_first=True)

    def _mend_field(self, loss: Loss) -> Step:
        if self._has_labelled:
            verb = "costs" if loss.low > 0 else "may cost"
            cost = f"The field {verb} {format_points(loss.share)}{self._compare_with_conditions()}"
            text = f"{cost}. Add these field photos to the training"
        else:
            text = "To mend these errors, add the field photos to the training"
        short = _EXPORT.format(quote_path(shorten_path(self.run.path)))
        exact = _EXPORT.format(quote_path(self.run.path))
        return Step(text, [short], is_first=True, exact_commands=[exact])

    def _describe_unclear_loss(self, loss: Loss) -> str:
        if loss.share >= _NOTABLE_LOSS:
            return (
                f"The field may cost {format_points(loss.share)}, which chance could explain. "
                "More photos would tell"
            )
        if self.report.get(Field).figures.shifts:
            text = "The field photos differ, but the model is not clearly worse on them"
        else:
            text = "The field looks like more of the same: the model is not clearly worse on it"
        if loss.high <= 0:
            return text
        return f"{text}, though a loss of up to {format_points(loss.high)} is not ruled out"

    def _mend_untouched(self) -> Iterator[Step]:
        photos = self.report.get(Untouched).measured
        if photos.accuracy is None or 1 - photos.accuracy <= (self.condition_loss or 0):
            return
        loss = format_points(1 - photos.accuracy)
        worst = [each.name for each in photos.by_class if each.accuracy <= photos.accuracy]
        start = "Start with the errors on untouched photos"
        if self.run.has_field:
            start = "Mend the errors on the labelled photos"
        yield self._lead(
            f"{start}, which cost {loss}"
            f"{self._compare_with_conditions()}. Check their labels, and train on more photos of "
            f"{', '.join(worst[:_NAMED_CLASSES])}"
        )

    def _mend_conditions(self) -> Iterator[Step]:
        caps = read_caps(self.run.settings.scan.conditions)
        names = [each.condition for each in self.report.get(Conditions).worst]
        worst = {name: caps[name] for name in names if name in CONDITIONS}
        if worst:
            transform = f'gen_testing.RandomConditions("{format_caps(worst, ", ")}")'
            yield Step("Train with this among your transforms", [transform])

    def _compare_with_conditions(self) -> str:
        if self.condition_loss is None:
            return ""
        sample = format_count(self.report.get(Conditions).sampled, "photo")
        loss = format_points(self.condition_loss)
        return f", while the worst conditions, mild to strong, cost {loss} on average in {sample}"
