"""Which classes are read as which."""

from functools import cached_property

from gen_testing.reports.figures import ClassIndex, Figures
from gen_testing.reports.sections.base import Section


class ClassPair(Figures):
    label: ClassIndex
    predicted: int
    predicted_name: str
    flips: int
    candidates: int


class Classes(Section):
    key = "class_pairs"
    template = "sections/classes.html"

    @property
    def is_shown(self) -> bool:
        """The field photos have their own confusions."""
        return bool(self.run.settings.data_seeds)

    @cached_property
    def figures(self) -> list[ClassPair]:
        candidates = self.run.candidate_pairs
        pairs = [
            ClassPair(
                label=pair.label,
                predicted=pair.predicted,
                predicted_name=pair.answer,
                flips=flips,
                candidates=candidates[pair],
            )
            for pair, flips in sorted(self.run.flip_pairs.items())
        ]
        return sorted(pairs, key=lambda pair: (-pair.candidates, -pair.flips))
