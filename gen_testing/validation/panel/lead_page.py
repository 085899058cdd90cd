"""The study lead's page: its tabs, and the events that fill them."""

from functools import partial
from threading import Lock
from typing import Any

import gradio as gr

from gen_testing.config.request import ClassifierLike
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.templating import render
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.panel.explorer import Explorer
from gen_testing.validation.panel.gallery import ANY, Filters, Gallery
from gen_testing.validation.panel.lead_view import MISSED, TEMPLATES, LeadView
from gen_testing.validation.queue import Queue

_QUIET: dict[str, Any] = {"show_progress": "hidden"}
_LINKS = (TEMPLATES / "links.js").read_text(encoding="utf-8")


def build_lead_page(
    queue: Queue, lock: Lock, classifier: ClassifierLike | None, study: str
) -> gr.Blocks:
    lead = LeadView(queue, lock, study)
    gallery = Gallery(queue, lock)
    annotations = queue.annotations
    folders = [run.path for run in annotations.runs]
    with gr.Blocks(title="Study lead", analytics_enabled=False) as page:
        gr.HTML(
            render(TEMPLATES / "heading.html", runs=folders, is_rehearsal=annotations.is_rehearsal)
        )
        with gr.Tabs() as tabs:
            with gr.Tab("Progress") as tab:
                progress = _build_progress(lead, study, [page.load, tab.select])
            with gr.Tab("Gallery", id="gallery") as tab:
                cards, number, filters = _build_gallery(gallery, lead, annotations, tab)
            with gr.Tab("Explanations") as tab:
                _build_explanations(gallery, tab)
            with gr.Tab("Explorer", id="explorer") as tab:
                _build_explorer(Explorer(annotations, lock, classifier), tabs, tab, cards)

        def open_verdict(event: gr.EventData) -> list[Any]:
            chosen = Filters(str(event.outcome))
            return [gr.Tabs(selected="gallery"), *gallery.show(1, *chosen), *chosen]

        progress.click(open_verdict, None, [tabs, cards, number, *filters], **_QUIET)
    blocks: gr.Blocks = page
    return blocks


def _build_progress(lead: LeadView, study: str, events: list[Any]) -> gr.HTML:
    progress = gr.HTML(elem_id="progress", js_on_load=_LINKS)
    with gr.Row(equal_height=True):
        name = gr.Dropdown([], label="Validator", allow_custom_value=True, scale=3)
        exclude = gr.Button("Exclude", size="md", min_width=110)
        restore = gr.Button("Count again", size="md", min_width=110)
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
    return progress


def _build_gallery(
    gallery: Gallery, lead: LeadView, annotations: Annotations, tab: gr.Tab
) -> tuple[gr.HTML, gr.Number, list[Any]]:
    """Return the cards, the number of their page, and the filters."""
    outcomes = dict(lead.headings)
    if any(annotations.agreements):
        outcomes[MISSED] = "Misread, but no candidate"
    classes = sorted(annotations.searched_classes)
    choices: dict[str, list[Any]] = {
        "Verdict": [(text, key) for key, text in outcomes.items()],
        "Of class": [(printable_line(annotations.names[n]), n) for n in classes],
        "Probe" if gallery.are_arms_probes else "Arm": gallery.list_arms(),
    }
    with gr.Row():
        filters: list[Any] = [
            gr.Dropdown([ANY, *options], value=ANY, label=label, min_width=130)
            for label, options in choices.items()
        ]
        filters.append(gr.Textbox("", label="Search", placeholder="name or file", min_width=130))
    cards = gr.HTML(elem_id="gallery", js_on_load=_LINKS)
    number = gr.Number(1, precision=0, visible=False)
    outputs = [cards, number]

    def turn_page(event: gr.EventData, *chosen: Any) -> tuple[str, int]:
        return gallery.show(int(event.page), *chosen)

    changes = [each.change for each in filters]
    gr.on(changes, partial(gallery.show, 1), filters, outputs, trigger_mode="always_last", **_QUIET)
    tab.select(gallery.show, [number, *filters], outputs, **_QUIET)
    cards.submit(turn_page, filters, outputs, **_QUIET)
    return cards, number, filters


def _build_explanations(gallery: Gallery, tab: gr.Tab) -> None:
    cards = gr.HTML(elem_id="gallery-explanations", js_on_load=_LINKS)
    number = gr.Number(1, precision=0, visible=False)

    def turn_page(event: gr.EventData) -> tuple[str, int]:
        return gallery.show_explanations(int(event.page))

    tab.select(gallery.show_explanations, number, [cards, number], **_QUIET)
    cards.submit(turn_page, None, [cards, number], **_QUIET)


def _build_explorer(explorer: Explorer, tabs: gr.Tabs, tab: gr.Tab, cards: gr.HTML) -> None:
    box, reset, inputs, picture = explorer.build()
    place = inputs[:2]  # the candidate and the run
    # Gradio's own check of the values fails on an emptied number box.
    drawing = {"fn": explorer.show, "inputs": inputs, "outputs": picture, "preprocess": False}
    drawing |= _QUIET

    def open_candidate(event: gr.EventData) -> list[Any]:
        name = str(event.id)
        return [gr.Tabs(selected="explorer"), name, *explorer.inputs_for(name)]

    changes = [tab.select, *(control.change for control in inputs[1:])]
    gr.on(changes, trigger_mode="always_last", **drawing)
    for loaded in (
        box.submit(explorer.inputs_for, box, inputs, **_QUIET),
        cards.click(open_candidate, None, [tabs, box, *inputs], **_QUIET),
    ):
        loaded.success(explorer.preview, place, picture, **_QUIET).success(**drawing)
    reset.click(explorer.reset, inputs[0], inputs, **_QUIET)
    picture.click(explorer.retry, place, picture, **_QUIET).success(**drawing)
