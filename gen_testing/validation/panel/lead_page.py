"""The study lead's page: its tabs, and the events that fill them."""

from functools import partial
from threading import Lock
from typing import Any

import gradio as gr

from gen_testing.config.request import ClassifierLike
from gen_testing.utils.templating import render
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.panel.explorer import Explorer
from gen_testing.validation.panel.lead_view import ANY, MISSED, TEMPLATES, WAITING, LeadView
from gen_testing.validation.queue import Queue

_QUIET: dict[str, Any] = {"show_progress": "hidden"}
# A button inside a gallery turns its page (the event "submit"), or opens a candidate ("click").
_GALLERY_EVENTS = """element.addEventListener("click", (event) => {
  const { page, id } = event.target.closest("button")?.dataset ?? {};
  if (page) trigger("submit", { page: Number(page) });
  if (id) trigger("click", { id });
});"""


def build_lead_page(
    queue: Queue, lock: Lock, classifier: ClassifierLike | None, study: str
) -> gr.Blocks:
    lead = LeadView(queue, lock, study)
    annotations = queue.annotations
    with gr.Blocks(title="Study lead", analytics_enabled=False) as page:
        gr.HTML(render(TEMPLATES / "heading.html", runs=[r.path for r in annotations.runs]))
        with gr.Tabs() as tabs:
            with gr.Tab("Progress") as tab:
                _build_progress(lead, study, [page.load, tab.select])
            with gr.Tab("Gallery") as tab:
                gallery = _build_gallery(lead, annotations, tab)
            with gr.Tab("Explanations") as tab:
                shown = gr.HTML(elem_id="gallery-explanations", js_on_load=_GALLERY_EVENTS)

                def turn_page(event: gr.EventData) -> str:
                    return lead.explanations(int(event.page))

                tab.select(partial(lead.explanations, 1), None, shown, **_QUIET)
                shown.submit(turn_page, None, shown, **_QUIET)
            with gr.Tab("Explorer", id="explorer") as tab:
                explorer = Explorer(annotations, lock, classifier)
                candidate, controls, picture = explorer.build()

        def open_candidate(event: gr.EventData) -> list[Any]:
            name = str(event.id)
            return [gr.Tabs(selected="explorer"), name, *explorer.inputs_for(name)]

        changes = [tab.select, *(control.change for control in controls[1:])]
        gr.on(changes, explorer.show, controls, picture, trigger_mode="always_last", **_QUIET)
        for loaded in (
            candidate.submit(explorer.inputs_for, candidate, controls, **_QUIET),
            gallery.click(open_candidate, None, [tabs, candidate, *controls], **_QUIET),
        ):
            loaded.success(explorer.show, controls, picture, **_QUIET)
    blocks: gr.Blocks = page
    return blocks


def _build_progress(lead: LeadView, study: str, events: list[Any]) -> None:
    progress = gr.HTML(elem_id="progress")
    with gr.Row(equal_height=True):
        name = gr.Dropdown([], label="Validator", allow_custom_value=True, scale=3)
        exclude = gr.Button("Exclude")
        restore = gr.Button("Count again")
    # head.html presses this while the server answers. A gr.Timer would show an error at each tick.
    tick = gr.Button("Update", elem_id="tick")
    shown = gr.Textbox("", visible=False)
    outputs = [progress, name, shown]
    gr.on(events, lead.progress, shown, outputs, **_QUIET)
    tick.click(partial(lead.progress, is_automatic=True), shown, outputs, **_QUIET)
    # Not a gr.State: the browser must send the id that its page was loaded with.
    chosen = [name, gr.Textbox(study, visible=False)]
    exclude.click(partial(lead.set_excluded, True), chosen, outputs)
    restore.click(partial(lead.set_excluded, False), chosen, outputs)


def _build_gallery(lead: LeadView, annotations: Annotations, tab: gr.Tab) -> gr.HTML:
    outcomes = {**lead.headings, WAITING: "No verdict yet"}
    if any(annotations.agreements):
        outcomes[MISSED] = "Misread, but no candidate"
    labels = sorted({label for run in annotations.runs for label in run.settings.labels})
    arms = dict.fromkeys(arm.name for run in annotations.runs for arm in run.arms)
    choices: dict[str, list[Any]] = {
        "Verdict": [(text, key) for key, text in outcomes.items()],
        "Of class": [(annotations.names[label], label) for label in labels],
        "Arm": list(arms),
    }
    with gr.Row():
        filters = [
            gr.Dropdown([ANY, *c], value=ANY, label=n, min_width=110) for n, c in choices.items()
        ]
    gallery = gr.HTML(elem_id="gallery", js_on_load=_GALLERY_EVENTS)

    def turn_page(event: gr.EventData, *chosen: Any) -> str:
        return lead.gallery(int(event.page), *chosen)

    changes = [tab.select, *(each.change for each in filters)]
    gr.on(changes, partial(lead.gallery, 1), filters, gallery, trigger_mode="always_last", **_QUIET)
    gallery.submit(turn_page, filters, gallery, **_QUIET)
    return gallery
