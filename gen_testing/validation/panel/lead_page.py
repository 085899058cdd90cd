"""The study lead's view."""

import html
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from gen_testing.errors import InputError
from gen_testing.images import data_uri
from gen_testing.store.analyses import Explanation, explained, place, read
from gen_testing.store.validation_queries import CandidateRow, read_arm_name
from gen_testing.utils.class_names import class_name
from gen_testing.utils.contact_sheet import display_size
from gen_testing.utils.templating import render
from gen_testing.validation.annotations import RunAnnotations
from gen_testing.validation.panel.explorer import build_explorer_tab
from gen_testing.validation.panel.study_id import OtherStudyError
from gen_testing.validation.progress import group_by_outcome, summarize_validators
from gen_testing.validation.queue import Queue
from gen_testing.validation.votes import format_answer

_TEMPLATES = Path(__file__).with_name("assets")
_CARDS = 60  # on one page of a gallery
_GALLERIES = {
    "valid": "Valid",
    "disputed": "Disputed",
    "relabelled": "Relabelled",
    "classifier_right": "The classifier was right",
    "unrecognisable": "Nothing recognisable",
}


class _LeadView:
    """Every event returns HTML with its images inside, so the server hands out no file."""

    def __init__(self, queue: Queue, lock: Lock, study: str) -> None:
        self._study = study
        self._annotations, self._origin, self._lock = queue.annotations, queue.origin, lock
        size = max(queue.annotations.runs[0].store.domain().shape[:2])
        self._side = display_size(size, 112)
        faults = {"valid": "Faults"} if queue.origin == "person" else {}
        self.headings = _GALLERIES | faults

    def progress(self) -> tuple[str, Any]:
        with self._lock:
            annotations = self._annotations
            annotations.refresh()
            wanted = [annotations.count_wanted(image, self._origin) for image in annotations.asked]
            records = summarize_validators([annotations], self._origin)
            page = render(
                _TEMPLATES / "progress.html",
                origin=self._origin,
                validators=annotations.validators,
                images=len(wanted),
                done=wanted.count(0),
                wanted=sum(wanted),
                outcomes=group_by_outcome(annotations, self._origin),
                headings=self.headings,
                records=records,
            )
        return page, gr.update(choices=[record["name"] for record in records])

    def set_excluded(self, excluded: bool, name: str | None, study: str) -> tuple[str, Any]:
        if study != self._study:
            raise gr.Error(str(OtherStudyError()), print_exception=False)
        with self._lock, self._annotations.writing():
            who = " ".join((name or "").split()).casefold()
            if any(vote.who == who for vote in self._annotations.iter_votes()):
                self._annotations.mark_excluded([who], excluded)
            else:
                gr.Warning("Choose a validator who has answered.")
        return self.progress()

    def gallery(self, outcome: str, page: float | None) -> str:
        with self._lock:
            self._annotations.refresh()
            shown, paging = _paginate(
                group_by_outcome(self._annotations, self._origin)[outcome], page
            )
            cards = [self._card(*pair) for pair in shown]
        return render(_TEMPLATES / "gallery.html", side=self._side, cards=cards, **paging)

    def explanations(self, page: float | None) -> str:
        folders = [run.store.folder for run in self._annotations.runs]
        files = [place(f, Explanation, name) for f in folders for name in sorted(explained(f))]
        shown, paging = _paginate(files, page)
        try:
            cards = list(filter(None, (read(file, Explanation) for file in shown)))
        except InputError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error
        names, side = self._annotations.names, self._side
        return render(
            _TEMPLATES / "explanations.html", side=side, names=names, cards=cards, **paging
        )

    def _card(self, run: RunAnnotations, candidate: CandidateRow) -> dict[str, Any]:
        annotations, names = self._annotations, self._annotations.names
        votes = annotations.get_counted_votes(candidate.image, self._origin)
        answers = annotations.get_answers(candidate.image, self._origin)
        return {
            "id": candidate.id,
            "arm": read_arm_name(run.store, candidate.arm),
            "picture": data_uri(run.store.png(candidate.image)),
            "label": names[candidate.label],
            "predicted": class_name(candidate.predicted, names),
            "answers": [
                (v.validator, format_answer(a, names)) for v, a in zip(votes, answers, strict=True)
            ],
            "waiting": annotations.count_wanted(candidate.image, self._origin) > 0,
        }


def _paginate(items: list[Any], page: float | None) -> tuple[list[Any], dict[str, int]]:
    pages = max(-(-len(items) // _CARDS), 1)
    number = min(max(int(page or 1), 1), pages)
    paging = {"count": len(items), "number": number, "pages": pages}
    return items[(number - 1) * _CARDS : number * _CARDS], paging


def build_lead_page(queue: Queue, lock: Lock, classifier: str | None, study: str) -> gr.Blocks:
    lead = _LeadView(queue, lock, study)
    with gr.Blocks(title="Study lead", analytics_enabled=False) as page:
        gr.HTML(
            render(
                _TEMPLATES / "heading.html", runs=[r.store.folder for r in queue.annotations.runs]
            )
        )
        with gr.Tab("Progress") as progress_tab:
            progress = gr.HTML(elem_id="progress")
            with gr.Row(equal_height=True):
                name = gr.Dropdown([], label="Validator", allow_custom_value=True, scale=3)
                exclude, restore = gr.Button("Exclude"), gr.Button("Count again")
                refresh = gr.Button("Refresh", variant="primary")
            shown = [progress, name]
            gr.on([page.load, progress_tab.select, refresh.click], lead.progress, None, shown)
            # Not a gr.State: the browser must send the id that its page was loaded with.
            chosen = [name, gr.Textbox(study, visible=False)]
            exclude.click(partial(lead.set_excluded, True), chosen, shown)
            restore.click(partial(lead.set_excluded, False), chosen, shown)

        tabs = [(key, title, partial(lead.gallery, key)) for key, title in lead.headings.items()]
        for key, heading, show in [*tabs, ("explanations", "Explanations", lead.explanations)]:
            with gr.Tab(heading) as tab:
                gallery = gr.HTML(elem_id=f"gallery-{key}")
                number = gr.Number(1, label="Page", precision=0, minimum=1, scale=0)
                gr.on([tab.select, number.change], show, number, gallery)

        build_explorer_tab(queue.annotations, lock, classifier)
    blocks: gr.Blocks = page
    return blocks
