"""The study lead's explorer: an image at the values of a workload's controls, and its source."""

import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import gradio as gr

from gen_testing.classifiers.specs import runs_code
from gen_testing.config.request import ClassifierLike
from gen_testing.errors import InputError
from gen_testing.images import data_uri, encode_png
from gen_testing.probes.field import FIELD_PROBE
from gen_testing.probes.screening import relative_l2, ssim
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.resuming import read_stored_run
from gen_testing.utils.pictures import choose_display
from gen_testing.utils.templating import render
from gen_testing.validation.annotations import Annotations
from gen_testing.workloads.controls import Controls, Loaded, Pair

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_TEMPLATE = Path(__file__).with_name("assets") / "explorer.html"
_BARS = 10
_FOREIGN_FLAG = re.compile(r"[\s`(]--(?!classifier\b)[a-z]")


class Explorer:
    """Loads a run's models on first use, and only if they are still the ones that it names.

    Its inputs are the id of the loaded candidate, the run's number, and then the controls.
    """

    def __init__(
        self, annotations: Annotations, lock: Lock, classifier: ClassifierLike | None
    ) -> None:
        self._annotations = annotations
        self._lock = lock
        self._classifier = classifier
        self._settings = [run.settings for run in annotations.runs]
        self._evaluators: dict[int, Evaluator] = {}
        self._rendering = Lock()  # not the votes' lock, so that validators never wait for a model
        name = KINDS[self._settings[0].workload].explorer
        self._controls: Controls | None = None
        if name:
            self._controls = pkgutil.resolve_name(name)(self._settings)
        self._rows = self._controls.list_rows() if self._controls else []
        self._listed = [control for row in self._rows for control in row]

    def build(self) -> tuple[gr.Textbox, list[Any], gr.HTML]:
        """Add the components to the page. Return the box for an id, the inputs and the picture."""
        runs = self._annotations.runs
        needs_candidate = self._controls is None or self._controls.needs_candidate
        opens_on_one = (
            self._controls is None or needs_candidate or self._controls.opens_on_candidate
        )
        first_id = next((c.id for run in runs for c in run.candidates if opens_on_one), "")
        first_run, loaded = self._find(first_id) or (0, None)
        values = self._controls.values_for(loaded.recipe) if self._controls and loaded else {}
        folders = [(str(run.path), number) for number, run in enumerate(runs)]
        with gr.Row():
            with gr.Column():
                picture = gr.HTML("<p>Loading the models…</p>", elem_id="explorer")
            with gr.Column():
                box = gr.Textbox(label="Start from a candidate", placeholder="its id, then Enter")
                inputs = [
                    gr.Textbox(first_id, visible=False),
                    gr.Dropdown(folders, value=first_run, label="Run", visible=not needs_candidate),
                ]
                for row in self._rows:
                    with gr.Row():
                        for key, kind, label, value, options in row:
                            value = values.get(key, value)
                            if key in values:  # some are shown only for candidates that use them
                                options = {**options, "visible": True}
                            inputs.append(getattr(gr, kind)(value=value, label=label, **options))
        return box, inputs, picture

    def inputs_for(self, typed: str) -> list[Any]:
        """Return the inputs at which a candidate appears. A mistyped id leaves them as they are."""
        name = typed.strip().lower()
        place = self._find(name)
        if place is None or self._controls is None:
            gr.Warning("No candidate has that id. Open one from the gallery.")
            return [gr.skip()] * (2 + len(self._listed))
        run, loaded = place
        values = self._controls.values_for(loaded.recipe)
        inputs: list[Any] = [name, run]
        for control in self._listed:
            if control.options.get("visible") is False:  # shown only for candidates that use it
                value = values.get(control.key, control.value)
                inputs.append(gr.update(value=value, visible=control.key in values))
            else:
                inputs.append(values.get(control.key, gr.skip()))
        return inputs

    def show(self, candidate: str, run: int, *values: Any) -> str:
        try:
            pair = self._draw(candidate, run, values)
        except InputError as error:
            return render(_TEMPLATE, error=str(error))
        return _render_pair(pair, self._annotations.names)

    def _draw(self, candidate: str, run: int, values: Sequence[Any]) -> Pair:
        settings = self._settings[run]
        is_alike = KINDS[settings.workload].explorer == KINDS[self._settings[0].workload].explorer
        if self._controls is None or not is_alike:
            raise InputError("The explorer has no controls for this kind of run.")
        owner, loaded = self._find(candidate) or (None, None)
        by_key = {control.key: value for control, value in zip(self._listed, values, strict=True)}
        with self._rendering:
            if run not in self._evaluators:
                self._evaluators[run] = self._load(run, self._controls)
            evaluator = self._evaluators[run]
            return self._controls.draw(
                evaluator, settings, by_key, loaded if owner == run else None
            )

    def _load(self, number: int, controls: Controls) -> "Evaluator":
        from gen_testing.search.job import load_evaluator  # imports torch

        settings = self._settings[number]
        request = controls.request(settings, self._classifier)
        named = settings.classifier.file
        if self._classifier is None and (named is None or runs_code(named)):
            raise InputError(
                "This run's classifier is a program, and opening a run loads none. To explore "
                "with it, start `annotate` with --classifier, or in Python with classifier=model."
            )
        with _without_foreign_flags():
            run = read_stored_run(self._annotations.runs[number].path)
            return load_evaluator(run, request)

    def _find(self, name: str) -> tuple[int, Loaded] | None:
        """Return the number of the run that has this candidate, and the candidate."""
        with self._lock:
            for number, run in enumerate(self._annotations.runs):
                candidate = run.find(name)
                if candidate is None:
                    continue
                source = None
                if candidate.source_recipe and candidate.source_key:
                    source = candidate.source_recipe, run.pixels(candidate.source_key)
                elif candidate.probe == FIELD_PROBE:  # the sliders start from the photo itself
                    source = candidate.recipe, run.pixels(candidate.image_key)
                return number, Loaded(candidate.recipe, source)
        return None


@contextmanager
def _without_foreign_flags() -> Iterator[None]:
    """Reword the errors of a search's loader, whose advice names flags that `annotate` lacks."""
    try:
        yield
    except InputError as error:
        sentences = re.split(r"(?<=[.?])\s+", str(error))
        kept = [sentence for sentence in sentences if not _FOREIGN_FLAG.search(sentence)]
        if kept == sentences:
            raise
        advice = (
            "The explorer needs the models that this run was searched with. Put them back in "
            "their place, or start `annotate` with --classifier to name the run's classifier."
        )
        raise InputError(" ".join([*kept, advice])) from error


def _render_pair(pair: Pair, names: Sequence[str]) -> str:
    before, after, captions = pair
    shown = zip((before, after), captions, strict=True)
    return render(
        _TEMPLATE,
        error=None,
        names=names,
        renders=[(r, data_uri(encode_png(r.pixels)), caption) for r, caption in shown if r],
        display=choose_display(after.pixels.shape, 224),
        bars=sorted((-after.probabilities).argsort()[:_BARS].tolist()),
        ssim=before and ssim(before.pixels, after.pixels),
        l2=before and relative_l2(before.pixels, after.pixels),
    )
