"""The results of `rank`, `explain` and `crosscheck`, for the candidates that the run still has."""

from collections.abc import Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from gen_testing.reports.gallery import Item, RunCards
from gen_testing.reports.sections.base import Section
from gen_testing.runs import analyses
from gen_testing.runs.analyses import Crosscheck, Explanation, Ranking
from gen_testing.runs.run import Candidate
from gen_testing.utils.formatting import format_count

_MAX_EXPLAINED = 6
_EXPLAINED_BYTES = 2**20  # on the page, outside the gallery


# These sentences take a result's JSON, since the commands print them too.


def describe_ranking(ranking: Mapping[str, Any]) -> str:
    if ranking["method"] == "referee":
        return "ranked by the referee's doubt of each answer"
    if ranking["method"] != "ncip":
        return f"ranked by {ranking['method']}"
    checkpoints = format_count(len(ranking["checkpoints"]), "checkpoint")
    return f"ranked by NCIP over {checkpoints} ({ranking['selection']})"


def describe_ranking_quality(metrics: Mapping[str, Any]) -> str:
    if not metrics["errors"]:
        return f"There is no error among the {metrics['images']:,} with labels."
    return (
        "{errors:,} errors among {images:,}. RAUC-500 {rauc_500:.3f}, RAUC-ALL {rauc_all:.3f}, "
        "APFD {apfd:.3f}; the first {first} hold {fault_diversity} of {fault_kinds} kinds of error."
    ).format(**metrics, first=min(metrics["images"], 500))


def describe_runtime(row: Mapping[str, Any]) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['detail']}"
    return f"misreads {row['misread']:,}" + (f", {row['nan']:,} with NaN" if row["nan"] else "")


def describe_misread(check: Mapping[str, Any]) -> str:
    return (
        f"Of {format_count(check['images'], 'image')}, {check['always_misread']:,} are misread "
        f"however the model is run, and {len(check['sometimes_misread']):,} only in some "
        "runtimes or copies."
    )


def describe_mutants(summary: Mapping[str, Any]) -> str:
    return (
        "Of {made:,} mutants, {amplifying:,} widened the disagreement (summed D_MAD from "
        "{original_acc:.2g} to {best_acc:.2g})."
    ).format(**summary)


def describe_finding(finding: Mapping[str, Any]) -> str:
    images = format_count(finding["images"], "image")
    what = {
        "inconsistency": f"differs from {finding['against']} on {images}",
        "nan": f"gives NaN on {images}",
        "crash": "crashes",
        "hang": "hangs",
    }[finding["kind"]]
    text = f"{finding['runtime']} {what}"
    if finding["d_mad"] is not None:
        text += f" (D_MAD {finding['d_mad']:.2f}, D_CLASS {finding['d_class']})"
    if finding["layer"]:
        text += f", from the layer {finding['layer']} ({finding['operator']})"
        if finding["alone"]:
            text += ", which fails by itself too"
    if finding["mutations"]:
        text += f", in the mutant {' → '.join(finding['mutations'])}"
    return f"{text}. {finding['detail']}".strip()


class Analyses(Section):
    template = "sections/analyses.html"
    words = SimpleNamespace(
        describe_ranking=describe_ranking,
        describe_ranking_quality=describe_ranking_quality,
        describe_runtime=describe_runtime,
        describe_misread=describe_misread,
        describe_mutants=describe_mutants,
        describe_finding=describe_finding,
    )

    @cached_property
    def by_id(self) -> dict[str, Candidate]:
        return {candidate.id: candidate for candidate in self.run.candidates}

    @cached_property
    def ranking(self) -> Ranking | None:
        return analyses.read(analyses.place(self.run.path, Ranking), Ranking)

    @cached_property
    def crosscheck(self) -> Crosscheck | None:
        return analyses.read(analyses.place(self.run.path, Crosscheck), Crosscheck)

    @cached_property
    def explained(self) -> set[str]:
        """The ids of the candidates that have an explanation."""
        return analyses.explained(self.run.path) & self.by_id.keys()

    @cached_property
    def explanations(self) -> list[tuple[Candidate, Explanation]]:
        """The few that are shown outside the gallery. Those of valid candidates go first."""
        candidates = [c for c in self.run.candidates if c.id in self.explained]
        candidates.sort(key=lambda candidate: not self.verdicts.is_valid(candidate))
        room = _EXPLAINED_BYTES / self.run.runs_in_report
        shown = []
        for candidate in candidates[:_MAX_EXPLAINED]:
            explanation = self._read_explanation(candidate.id)
            if explanation and room > 0:
                room -= len(explanation.model_dump_json())
                shown.append((candidate, explanation))
        return shown

    def _read_explanation(self, name: str) -> Explanation | None:
        return analyses.read(analyses.place(self.run.path, Explanation, name), Explanation)

    def add_cards(self, cards: RunCards) -> None:
        cards.linked.update(self.explained)

    def extend_card(self, cards: RunCards, item: Item) -> None:
        explanation = self._read_explanation(item.id) if item.id in self.explained else None
        if not explanation:
            return
        side = explanation.candidate
        captions = {
            side.heat: "pixels that matter",
            side.minimal: f"{side.pixels:,} pixels suffice",
        }
        for uri, caption in captions.items():
            item.explanation.append((cards.gallery.add_picture(uri, uri.__str__), caption))
        item.facts += [("Explanation", text) for text in side.warnings]
        item.tags.append(cards.gallery.tag("explained", "yes", "has one"))
