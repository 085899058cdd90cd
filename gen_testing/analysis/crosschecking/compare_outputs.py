"""One model in several runtimes: who disagrees with the rest."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from gen_testing.analysis.crosschecking.backends import Entrant, Workers
from gen_testing.analysis.crosschecking.oracles import Gaps, Labels, Outputs, compare
from gen_testing.analysis.crosschecking.workers import Answer
from gen_testing.images import Pixels
from gen_testing.store.analyses import Finding, PairRow, RuntimeRow


class Contest:
    def __init__(
        self,
        workers: Workers,
        entrants: Sequence[Entrant],
        ids: list[str],
        pixels: Pixels,
        labels: Labels,
    ) -> None:
        self.entrants = {entrant.name: entrant for entrant in entrants}
        self.ids, self.pixels, self.labels = ids, pixels, labels
        self.answers: dict[str, Answer] = {}
        self.outputs: dict[str, Outputs] = {}
        for entrant in entrants:
            answer = workers.run(entrant, entrant.feed.batches(pixels))
            if answer.status == "ok":
                try:
                    self.outputs[entrant.name] = self._read(entrant, answer)
                except ValueError:
                    answer = Answer("crash", detail="its output has the wrong shape")
            self.answers[entrant.name] = answer
        self.gaps: dict[tuple[str, str], Gaps] = {}
        for a, b in combinations(self.outputs, 2):
            is_copy = self.entrants[a].is_copy or self.entrants[b].is_copy
            self.gaps[a, b] = compare(self.outputs[a], self.outputs[b], labels, is_copy=is_copy)

    def _read(self, entrant: Entrant, answer: Answer) -> Outputs:
        outputs = entrant.feed.outputs(answer.outputs[0], len(self.pixels))
        if outputs.probabilities.shape[1] - len(entrant.feed.classifier.names) not in (0, 1):
            raise ValueError
        return outputs

    @property
    def acc(self) -> float:
        """LEMON's ACC: D_MAD, summed over the images and the pairs of runtimes."""
        return float(sum(gaps.mad.sum() for gaps in self.gaps.values()))

    def misread(self, name: str) -> np.ndarray:
        outputs = self.outputs[name]
        return np.asarray(
            ~outputs.is_number | (outputs.probabilities.argmax(axis=1) != self.labels)
        )

    def runtime_rows(self) -> Iterator[RuntimeRow]:
        for name, answer in self.answers.items():
            row = RuntimeRow(name=name, status=answer.status, detail=answer.detail)
            if name in self.outputs:
                row.misread = int(self.misread(name).sum())
                row.nan = int((~self.outputs[name].is_number).sum())
            yield row

    def pair_rows(self) -> Iterator[PairRow]:
        for (first, second), gaps in self.gaps.items():
            yield PairRow(
                first=first,
                second=second,
                difference=gaps.difference.max(),
                d_mad=gaps.mad.max(),
                d_class=gaps.ranks.max(),
                inconsistent=gaps.is_inconsistent.sum(),
            )

    def findings(self) -> Iterator[Finding]:
        """Against the runtime that most agree with. What all runtimes do alike is no finding."""
        own = [name for name in self.outputs if not self.entrants[name].is_copy]
        if not own:
            return
        # Of equals, the first is the model's own runtime.
        against = min(own, key=lambda a: (self._nan(a), sum(self._differ(a, b) for b in own)))
        for name, answer in self.answers.items():
            found = Finding(
                runtime=name,
                kind="hang" if answer.status == "hang" else "crash",
                against=against,
                detail=answer.detail,
                images=len(self.ids),
                example=self.ids[0],
            )
            if answer.status in ("crash", "hang"):
                yield found
            elif answer.status == "ok" and name != against:
                yield from self._differences(found, name, against)

    def _differences(self, found: Finding, name: str, against: str) -> Iterator[Finding]:
        lost, gaps = (
            self.outputs[against].is_number & ~self.outputs[name].is_number,
            self._gaps(name, against),
        )
        for kind, rows in (("nan", lost), ("inconsistency", gaps.is_inconsistent)):
            if rows.any():
                worst = int((rows * (1 + gaps.mad)).argmax())
                seen = {"kind": kind, "images": int(rows.sum()), "example": self.ids[worst]}
                sizes = {
                    "difference": float(gaps.difference[worst]),
                    "d_mad": float(gaps.mad[worst]),
                    "d_class": int(gaps.ranks[worst]),
                }
                yield found.model_copy(update=seen if kind == "nan" else seen | sizes)

    def _gaps(self, a: str, b: str) -> Gaps:
        return self.gaps.get((a, b)) or self.gaps[b, a]

    def _differ(self, a: str, b: str) -> bool:
        return a != b and bool(self._gaps(a, b).is_inconsistent.any())

    def _nan(self, name: str) -> int:
        return int((~self.outputs[name].is_number).sum())
