"""From the entrants to a result: the contest, its findings, and the mutants."""

import re
import shutil
from pathlib import Path

import numpy as np

from gen_testing.analysis.crosschecking.backends import Entrant, Workers
from gen_testing.analysis.crosschecking.compare_outputs import Contest
from gen_testing.analysis.crosschecking.layer_localization import Locator
from gen_testing.analysis.crosschecking.mutant_search import Search
from gen_testing.analysis.crosschecking.reproducer import SCRIPT, write_reproducer
from gen_testing.errors import InputError, writing_to
from gen_testing.store.analyses import Crosscheck, Finding, Mutants, RuntimeRow, SometimesMisread
from gen_testing.utils.progress import progress

MAX_MUTANT_IMAGES = 256


class Inquiry:
    def __init__(self, workers: Workers, folder: Path) -> None:
        self._workers, self._folder = workers, folder
        self._found: dict[
            tuple[str, str, str | None], tuple[Finding, dict[str, tuple[Entrant, np.ndarray]]]
        ] = {}
        self._lost: set[tuple[str, str, str]] = set()

    def note(self, contest: Contest, mutations: list[str]) -> None:
        """Of findings on one operator in one runtime, the model's own or the largest stays."""
        for finding in contest.findings():
            failure = finding.runtime, finding.kind, re.sub(r"\d+", "", finding.detail)
            if finding.kind in ("crash", "hang") and failure in self._lost:
                continue  # locating each again would take many timeouts
            self._lost.add(failure)
            finding.mutations = mutations
            sides = self._locate(contest, finding)
            key = finding.runtime, finding.kind, finding.operator
            known = self._found.get(key)
            if not known or (known[0].mutations and (finding.d_mad or 0) > (known[0].d_mad or 0)):
                self._found[key] = finding, sides

    def _locate(self, contest: Contest, finding: Finding) -> dict[str, tuple[Entrant, np.ndarray]]:
        suspect, trusted = (
            contest.entrants[finding.runtime],
            contest.entrants[finding.against or ""],
        )
        image = contest.pixels[contest.ids.index(finding.example)]
        if finding.kind in ("crash", "hang"):
            image = self._first_fatal(contest, suspect, finding)
        location = Locator(self._workers, suspect, trusted, image).locate()
        finding.detail = f"{finding.detail} {location.remark}".strip()
        if layer := location.layer:
            finding.layer, finding.operator = layer.name or layer.output[0], layer.op_type
        sides = {"trusted": trusted, "suspect": suspect}
        if location.alone:
            finding.alone, (model, batch) = True, location.alone
            return {
                k: (e._replace(runtime=e.on_graphs, model=model), batch) for k, e in sides.items()
            }
        return {side: (e, e.feed.batches(image[None])[0]) for side, e in sides.items()}

    def _first_fatal(self, contest: Contest, suspect: Entrant, finding: Finding) -> np.ndarray:
        """An image on which it fails, by halving. Most failures need no particular one."""

        def fails(rows: range) -> bool:
            batches = suspect.feed.batches(contest.pixels[rows.start : rows.stop])
            return self._workers.run(suspect, batches).status != "ok"

        rows = range(1 if fails(range(1)) else len(contest.ids))
        while len(rows) > 1:
            half = len(rows) // 2
            rows = rows[:half] if fails(rows[:half]) else rows[half:]
        finding.example = contest.ids[rows[0]]
        return np.asarray(contest.pixels[rows[0]])

    def mutate(
        self, base: Contest, names: list[str], count: int, seed: int, quiet: bool
    ) -> Mutants:
        entrants = [e for e in base.entrants.values() if e.name in names and e.name in base.outputs]
        if len(entrants) < 2 or (graph := entrants[0].graph) is None:
            raise InputError(
                "Mutants need a model that can be traced to ONNX, and two runtimes that run it. "
                "Leave out --mutants to see what is missing."
            )
        rows = np.unique(np.linspace(0, len(base.ids) - 1, MAX_MUTANT_IMAGES).astype(int))
        images = [base.ids[row] for row in rows], base.pixels[rows], base.labels[rows]
        search = Search(
            graph,
            lambda g: Contest(self._workers, [e.with_graph(g) for e in entrants], *images),
            seed,
        )
        with progress("mutants", count, show=not quiet) as show:
            for contest, rules in search.mutants(count):
                self.note(contest, rules)
                show(search.summary.made, f"findings: {len(self._found)}")
        return search.summary

    def result(
        self, base: Contest, name: str, absent: dict[str, str], mutants: Mutants | None
    ) -> Crosscheck:
        """It also writes the findings' folders, in place of earlier ones."""
        with writing_to(self._folder):
            for script in self._folder.glob(f"finding-*/{SCRIPT}"):
                shutil.rmtree(script.parent)
            for number, (finding, sides) in enumerate(self._found.values(), 1):
                place = self._folder / f"finding-{number}"
                finding.script = str(place / SCRIPT)
                write_reproducer(place, finding, sides, self._workers.timeout)
        names = np.array(list(base.outputs))
        misread = np.array([base.misread(name) for name in names]).reshape(len(names), -1)
        partial = np.flatnonzero(misread.any(axis=0) & ~misread.all(axis=0))
        skipped = [RuntimeRow(name=n, status="skipped", detail=why) for n, why in absent.items()]
        return Crosscheck(
            ok=not self._found,
            classifier=name,
            images=len(base.ids),
            always_misread=misread.all(axis=0).sum(),
            sometimes_misread=[
                SometimesMisread(id=base.ids[row], runtimes=names[misread[:, row]].tolist())
                for row in partial
            ],
            runtimes=[*base.runtime_rows(), *skipped],
            pairs=list(base.pair_rows()),
            findings=[finding for finding, _ in self._found.values()],
            mutants=mutants,
        )
