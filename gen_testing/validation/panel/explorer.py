"""The study lead's explorer: one seed under any ψ and λ, with the classifier's probabilities."""

from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import gradio as gr

from gen_testing.contact_sheet import shown_side
from gen_testing.errors import InputError
from gen_testing.images import data_uri, encode_png
from gen_testing.models.recipe import Mix, Recipe, Seed, Steer
from gen_testing.models.specs import is_program
from gen_testing.probes.screening import relative_l2, ssim
from gen_testing.ranges import MAX_INTEGER, Ranges
from gen_testing.runs.request import Request
from gen_testing.runs.store import Store
from gen_testing.templating import render
from gen_testing.validation.ledger import Ledger

if TYPE_CHECKING:
    from gen_testing.runs.plan import Plan

_TEMPLATE = Path(__file__).with_name("assets") / "explorer.html"
_BARS = 10


class _Explorer:
    """Loads a run's models on first use, and only if they are still the ones that it names."""

    def __init__(self, ledger: Ledger, lock: Lock, classifier: str | None) -> None:
        self._ledger, self._lock, self._classifier = ledger, lock, classifier
        self._plans: dict[int, Plan] = {}
        self._rendering = Lock()  # not the ledger's, so that validators never wait for a model

    def _load(self, store: Store) -> "Plan":
        from gen_testing.runs.plan import make_plan

        with self._lock:
            named = store.settings().classifier.file
        if self._classifier is None and (named is None or is_program(named)):
            raise InputError(
                "This run's classifier is a program, and opening a run loads none. To explore "
                "with it, start `annotate` with --classifier."
            )
        request = Request.read(None, None, self._classifier)
        return make_plan(request, store.folder, None, None, searching=False)

    def show(self, steer: Steer | None, share: float | None, run: int, *controls: Any) -> str:
        try:
            with self._rendering:
                if run not in self._plans:
                    self._plans[run] = self._load(self._ledger.runs[run].store)
                recipe = _recipe(self._plans[run], *controls)
                source = recipe._replace(mix=None) if recipe.mix else recipe._replace(psi=1.0)
                if steer and share and _fits(steer, self._plans[run]):
                    source, recipe = recipe, recipe._replace(steer=steer._replace(share=share))
                before, after = self._plans[run].evaluator.evaluate([source, recipe])
        except InputError as error:
            return render(_TEMPLATE, error=str(error))
        size = len(after.pixels)
        return render(
            _TEMPLATE,
            error=None,
            names=self._ledger.names,
            renders=[(r, data_uri(encode_png(r.pixels))) for r in (before, after)],
            side=shown_side(size, 196),
            bars=sorted((-after.probabilities).argsort()[:_BARS].tolist()),
            ssim=ssim(before.pixels, after.pixels),
            l2=relative_l2(before.pixels, after.pixels),
        )

    def controls_for(self, candidate: str) -> list[Any]:
        """The values of all controls at which a candidate appears."""
        query = "SELECT recipe FROM flips WHERE id = ?"
        with self._lock:
            found = [run.store.rows(query, candidate.strip().lower()) for run in self._ledger.runs]
        for index, rows in enumerate(found):
            if rows:
                seed, psi, centre, _, mix, steer = Recipe.from_json(rows[0][0])
                move = gr.update(value=steer.share if steer else 0, visible=steer is not None)
                if mix is None:
                    return [
                        steer,
                        move,
                        index,
                        *seed,
                        psi,
                        centre,
                        gr.skip(),
                        gr.skip(),
                        gr.skip(),
                        0,
                    ]
                layers = ",".join(map(str, mix.layers))
                return [steer, move, index, *seed, psi, centre, *mix.donor, layers, mix.weight]
        raise gr.Error("No candidate has that id. Copy one from a gallery.", print_exception=False)


def _fits(steer: Steer, plan: "Plan") -> bool:
    """Runs that are judged together can have different generators."""
    return steer.moves.size == plan.layers * plan.evaluator.renderer.z_dim


def _recipe(
    plan: "Plan",
    label: int,
    number: int | None,
    psi: float | None,
    centre: str,
    donor_label: int,
    donor_number: int | None,
    layers: str,
    weight: float | None,
) -> Recipe:
    if (
        number is None
        or donor_number is None
        or not 0 <= min(number, donor_number) <= max(number, donor_number) <= MAX_INTEGER
    ):
        raise InputError(f"A seed is a whole number from 0 to {MAX_INTEGER}.")
    if psi is None or weight is None or not (0 < psi <= 1 and 0 <= weight <= 1):
        raise InputError("ψ must be in (0, 1], and λ in [0, 1].")
    mix = None
    if weight:
        try:
            chosen = Ranges.parse(layers)
        except ValueError as error:
            raise InputError(f"Layers {error}.") from None
        if chosen.last >= plan.layers:
            raise InputError(f"The generator's layers are 0-{plan.layers - 1}. Choose among those.")
        mix = Mix(Seed(donor_label, donor_number), tuple(chosen), weight)
    return Recipe(Seed(label, number), psi, centre, plan.settings.search.cutoff, mix)


def explorer_tab(ledger: Ledger, lock: Lock, classifier: str | None) -> None:
    explorer = _Explorer(ledger, lock, classifier)
    classes = [(name, label) for label, name in enumerate(ledger.names)]
    runs = [(str(run.store.folder), index) for index, run in enumerate(ledger.runs)]
    with gr.Tab("Explorer") as tab, gr.Row():
        with gr.Column():
            candidate = gr.Textbox(label="Start from a candidate", placeholder="its id, then Enter")
            controls: list[Any] = [gr.Dropdown(runs, value=0, label="Run")]
            with gr.Row():
                controls += [
                    gr.Dropdown(classes, value=0, label="Class"),
                    gr.Number(0, label="Seed", precision=0),
                ]
            controls += [
                gr.Slider(0.001, 1, 1, step=0.001, label="ψ"),
                gr.Radio(["global", "class"], value="global", label="Centre"),
            ]
            with gr.Row():
                controls += [
                    gr.Dropdown(classes, value=1, label="Donor's class", min_width=100),
                    gr.Number(1, label="Donor's seed", precision=0, min_width=100),
                    gr.Textbox("3", label="Layers", min_width=100),
                ]
            controls.append(gr.Slider(0, 1, 0, step=0.001, label="λ"))
            move = gr.Slider(0, 1, 0, step=0.005, label="Share of the guided move", visible=False)
        with gr.Column():
            picture = gr.HTML("<p>Loading the models…</p>", elem_id="explorer")

    changes = [tab.select, *(control.change for control in (move, *controls))]
    controls = [gr.State(), move, *controls]
    gr.on(
        changes,
        explorer.show,
        controls,
        picture,
        trigger_mode="always_last",
        show_progress="hidden",
    )
    loaded = candidate.submit(explorer.controls_for, candidate, controls)
    loaded.success(explorer.show, controls, picture, show_progress="hidden")
