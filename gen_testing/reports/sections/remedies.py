"""What to change in the training, by where a scan's classifier loses the most."""

from collections.abc import Iterator

from gen_testing.reports.sections.base import Section, Step
from gen_testing.reports.sections.conditions import Conditions
from gen_testing.reports.sections.untouched import Untouched
from gen_testing.reports.wording import format_caps, format_points
from gen_testing.sources.condition_choice import read_caps
from gen_testing.sources.conditions import CONDITIONS
from gen_testing.utils.formatting import format_count

_NAMED_CLASSES = 3


class Remedies(Section):
    @property
    def condition_loss(self) -> float | None:
        """The accuracy that one of the worst conditions costs, on average."""
        rate = self.report.get(Conditions).worst_rate
        accuracy = self.report.get(Untouched).measured.accuracy
        return None if rate is None else rate * (1 if accuracy is None else accuracy)

    def list_steps(self) -> Iterator[Step]:
        yield from self._mend_untouched()
        yield from self._mend_conditions()

    def _mend_untouched(self) -> Iterator[Step]:
        photos = self.report.get(Untouched).measured
        if photos.accuracy is None or 1 - photos.accuracy <= (self.condition_loss or 0):
            return
        loss = format_points(1 - photos.accuracy)
        worst = [each.name for each in photos.by_class if each.accuracy <= photos.accuracy]
        yield Step(
            f"Start with the errors on untouched photos, which cost {loss}"
            f"{self._compare_with_conditions()}. Check their labels, and train on more photos of "
            f"{', '.join(worst[:_NAMED_CLASSES])}",
            [],
            is_first=self.run.is_complete,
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
        return f", while the worst conditions cost {loss} on average in a sample of {sample}"
