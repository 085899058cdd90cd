"""The study lead's explorer: an image at the values of a workload's controls, and its source."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

import gradio as gr

from gen_testing.config.request import ClassifierLike
from gen_testing.errors import InputError
from gen_testing.images import Pixels, data_uri, encode_png
from gen_testing.probes.field import FIELD_PROBE
from gen_testing.probes.screening import relative_l2, ssim
from gen_testing.probes.trial import Render
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.run import Candidate
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.utils.pictures import choose_display
from gen_testing.utils.templating import render
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.panel.explorer_models import Models, ModelsError
from gen_testing.workloads.controls import Control, Controls, Loaded, Pair, Values

if TYPE_CHECKING:
    from gen_testing.classifiers.classifier import Classifier

_TEMPLATE = Path(__file__).with_name("assets") / "explorer.html"
_BARS = 10
_MAIN_BARS = 3  # all that a phone has room for


class _Picture(NamedTuple):
    title: str
    pixels: Pixels
    reading: str | None  # what the classifier answers
    is_correct: bool


class _Bar(NamedTuple):
    name: str
    probability: float
    is_main: bool


class Explorer:
    """Its inputs are the id of the loaded candidate, the run's number, and then the controls."""

    def __init__(
        self, annotations: Annotations, lock: Lock, classifier: ClassifierLike | None
    ) -> None:
        self._annotations = annotations
        self._lock = lock
        self._settings = [run.settings for run in annotations.runs]
        self._models = Models(annotations.runs, classifier)
        self._rendering = Lock()  # not the votes' lock, so that validators never wait for a model
        self._display = choose_display(annotations.runs[0].domain.shape, 224)
        name = KINDS[self._settings[0].workload].explorer
        self._controls: Controls | None = None
        if name:
            self._controls = pkgutil.resolve_name(name)(self._settings)
        self._rows = self._controls.list_rows() if self._controls else []
        self._listed = [control for row in self._rows for control in row]

    def build(self) -> tuple[gr.Textbox, gr.Button, list[Any], gr.HTML]:
        """Add the components. Return the box for an id, the reset, the inputs and the picture."""
        runs = self._annotations.runs
        needs_candidate = self._controls is None or self._controls.needs_candidate
        opens_on_one = (
            self._controls is None or needs_candidate or self._controls.opens_on_candidate
        )
        first_id = next((c.id for run in runs for c in run.candidates if opens_on_one), "")
        first_run, first = self._find(first_id) or (0, None)
        values = self._controls.values_for(first.recipe) if self._controls and first else {}
        folders = [(str(run.path), number) for number, run in enumerate(runs)]
        has_choice = len(runs) > 1 and not needs_candidate
        with gr.Row(elem_id="explorer-row"):
            with gr.Column(elem_id="explorer-pictures"):
                picture = gr.HTML(self.preview(first_id, first_run), elem_id="explorer")
            with gr.Column(elem_id="explorer-controls"):
                with gr.Row(equal_height=True):
                    box = gr.Textbox(
                        first_id,
                        label="Start from a candidate",
                        placeholder="its id, then Enter",
                        scale=3,
                        min_width=170,
                    )
                    reset = gr.Button("↺ Reset", size="md", min_width=80)
                inputs = [
                    gr.Textbox(first_id, visible=False),
                    gr.Dropdown(folders, value=first_run, label="Run", visible=has_choice),
                ]
                for row in self._rows:
                    with gr.Row():
                        inputs += [_build_control(control, values) for control in row]
        return box, reset, inputs, picture

    def inputs_for(self, typed: str) -> list[Any]:
        """Return the inputs at which a candidate appears. A mistyped id leaves them as they are."""
        name = typed.strip().lower()
        place = self._find(name)
        if place is None or self._controls is None:
            gr.Warning("No candidate has that id. Open one from the gallery.")
            return [gr.skip()] * (2 + len(self._listed))
        run, candidate = place
        return [name, run, *self._list_values(self._controls.values_for(candidate.recipe))]

    def reset(self, candidate: str) -> list[Any]:
        """Return the inputs of the loaded candidate, or without one the first ones."""
        if candidate:
            return self.inputs_for(candidate)
        return ["", gr.skip(), *self._list_values({})]

    def preview(self, candidate: str, run: int) -> Any:
        """Return what is shown while the models load, if they have yet to."""
        if self._models.has_tried(run):
            return gr.skip()
        return self._render(self._list_stored(candidate), note="Loading the models…")

    def retry(self, candidate: str, run: int) -> Any:
        self._models.forget_failures()
        return self.preview(candidate, run)

    def show(self, candidate: str, run: int, *values: Any) -> str:
        try:
            with self._rendering:
                return self._draw(candidate, run, values)
        except InputError as error:
            can_retry = isinstance(error, ModelsError)
            return self._render(self._list_stored(candidate), error=str(error), can_retry=can_retry)

    def _list_values(self, values: Values) -> list[Any]:
        inputs = []
        for control in self._listed:
            value = values.get(control.key, control.value)
            if control.options.get("visible") is False:  # shown only for candidates that use it
                value = gr.update(value=value, visible=control.key in values)
            inputs.append(value)
        return inputs

    def _draw(self, name: str, run: int, values: Sequence[Any]) -> str:
        settings = self._settings[run]
        is_alike = KINDS[settings.workload].explorer == KINDS[self._settings[0].workload].explorer
        if self._controls is None or not is_alike:
            raise InputError("The explorer has no controls for this kind of run.")
        owner, candidate = self._find(name) or (None, None)
        loaded = self._load(candidate) if candidate and owner == run else None
        by_key = {
            control.key: control.read(value)
            for control, value in zip(self._listed, values, strict=True)
        }
        evaluator = self._models.load(run, self._controls)
        pair = self._controls.draw(evaluator, settings, by_key, loaded)
        return self._render_pair(pair, evaluator.classifier)

    def _find(self, name: str) -> tuple[int, Candidate] | None:
        """Return the number of the run that has this candidate, and the candidate."""
        with self._lock:
            for number, run in enumerate(self._annotations.runs):
                candidate = run.find(name)
                if candidate:
                    return number, candidate
        return None

    def _read_pixels(self, candidate: Candidate, key: str) -> Pixels:
        with self._lock:
            return candidate.run.pixels(key)

    def _load(self, candidate: Candidate) -> Loaded:
        source = None
        if candidate.source_recipe and candidate.source_key:
            source = candidate.source_recipe, self._read_pixels(candidate, candidate.source_key)
        elif candidate.probe == FIELD_PROBE:  # the sliders start from the photo itself
            source = candidate.recipe, self._read_pixels(candidate, candidate.image_key)
        return Loaded(candidate.recipe, source)

    def _list_stored(self, name: str) -> list[_Picture]:
        """Return a candidate and its source as the run has them, which needs no model."""
        _, candidate = self._find(name) or (None, None)
        if candidate is None:
            return []
        pictures = []
        if candidate.source_key:
            source = self._read_pixels(candidate, candidate.source_key)
            pictures.append(_Picture("source", source, None, True))
        pixels = self._read_pixels(candidate, candidate.image_key)
        return [*pictures, _Picture("as found", pixels, candidate.predicted_name, False)]

    def _render_pair(self, pair: Pair, classifier: "Classifier") -> str:
        before, after, caption = pair
        pictures = []
        for title, drawn in (("source", before), ("now", after)):
            if drawn:
                (reading,) = classifier.name_predictions(drawn.pixels[None], [drawn.predicted])
                pictures.append(_Picture(title, drawn.pixels, reading, drawn.is_correct))
        note = "This candidate was drawn directly, so it has no source"
        if before:
            similarity = ssim(before.pixels, after.pixels)
            note = f"SSIM {similarity:.3f} · L2 {relative_l2(before.pixels, after.pixels):.3f}"
        if after.is_flip:
            note += " · a flip"
        return self._render(
            pictures, caption=caption, note=note, bars=_list_bars(after, classifier)
        )

    def _render(self, pictures: Sequence[_Picture], **values: Any) -> str:
        shown = [(picture, data_uri(encode_png(picture.pixels))) for picture in pictures]
        values = {"caption": "", "note": "", "error": "", "can_retry": False, "bars": []} | values
        return render(_TEMPLATE, pictures=shown, display=self._display, **values)


def _build_control(control: Control, values: Values) -> Any:
    options = dict(control.options)
    if control.key in values:  # some are shown only for candidates that use them
        options["visible"] = True
    if control.kind == "Slider":
        options["buttons"] = []  # its own reset goes back to the page's first value
    value = values.get(control.key, control.value)
    return getattr(gr, control.kind)(value=value, label=control.label, **options)


def _list_bars(drawn: Render, classifier: "Classifier") -> list[_Bar]:
    """Return the likeliest answers, with the intended class among them however unlikely it is."""
    names = list(classifier.readable_names)
    probabilities = drawn.probabilities.tolist()
    if UNMAPPED in classifier.mapping:
        names.append(classifier.name_likeliest_other(drawn.pixels))
        probabilities.append(max(1 - sum(probabilities), 0))
    intended = drawn.recipe.seed.label
    ranked = sorted(range(len(names)), key=lambda n: (n != intended, -probabilities[n]))[:_BARS]
    return [
        _Bar(names[n], probabilities[n], n in ranked[:_MAIN_BARS])
        for n in sorted(ranked, key=lambda n: -probabilities[n])
    ]
