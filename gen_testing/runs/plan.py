"""Load the models and check everything, before a run folder is touched."""

from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from gen_testing.config.fitting import arms_of, check_input, fitted
from gen_testing.config.layers import differences, merged
from gen_testing.config.schema import Settings, key_of
from gen_testing.errors import InputError
from gen_testing.models.classifier import Adapter, Classifier
from gen_testing.models.device import choose_device
from gen_testing.models.files import locate, sha256_of
from gen_testing.models.live_adapter import LiveAdapter
from gen_testing.models.onnx_adapter import OnnxAdapter
from gen_testing.models.renderer import StyleGanRenderer, load_conditional, shape_of
from gen_testing.paths import is_file
from gen_testing.probes import PROBES
from gen_testing.probes.evaluator import Evaluator
from gen_testing.probes.trial import Render
from gen_testing.progress import note
from gen_testing.runs.examples import Example, choose_examples, typical_renders
from gen_testing.runs.request import LiveModel, Request, file_of
from gen_testing.runs.store import has_run, open_store


@dataclass(frozen=True)
class Plan:
    settings: Settings
    evaluator: Evaluator
    layers: int  # of the generator
    models: dict[str, dict[str, Any]]  # the name and the hash of each
    examples: list[Example] | None  # None for a run that exists


def make_plan(request: Request, folder: Path, live: LiveModel | None, device: str | None) -> Plan:
    stored, stored_models = None, {}
    if has_run(folder):
        with open_store(folder) as store:
            stored, stored_models = store.settings(), store.meta("models")
    settings, chosen_device = request.settings(stored), choose_device(device)
    if stored:
        _check_present(stored, settings, folder, live=live is not None)

    generator_file = locate(file_of(settings, "generator"))
    generator = load_conditional(generator_file)
    models = {"generator": {"name": generator_file.name, "sha256": sha256_of(generator_file)}}
    _check_model("generator", models, stored_models, folder)
    adapter: Adapter = (
        OnnxAdapter(locate(file_of(settings, "classifier")), generator.c_dim)
        if live is None
        else LiveAdapter(live)
    )
    shape = shape_of(generator)
    settings = fitted(settings if stored else request.fresh_settings(shape, adapter), shape)
    size = settings.data.image_size or shape.size
    check_input(adapter, shape.channels, size)

    classifier = Classifier(adapter, shape.classes, settings.classifier.outputs)
    renderer = StyleGanRenderer(generator, size, chosen_device)
    evaluator = Evaluator(renderer, classifier, settings.acceptance, settings.search.margin)
    typical = typical_renders(evaluator, shape.classes)
    models["classifier"] = {
        "name": Path(adapter.name).name,
        "sha256": adapter.sha256((shape.channels, size, size)),
    }
    _check_model("classifier", models, stored_models, folder)

    file = settings.classifier.file if live is None else None
    learned = {"classifier": {"file": file, "outputs": classifier.outputs}}
    settings = Settings.model_validate(merged(settings.as_layer(), learned))
    if stored:
        _check_same(stored, settings, folder)
        return Plan(settings, evaluator, shape.layers, models, None)

    _check_arms(settings)
    _warn_of_misreading([render for renders in typical for render in renders])
    return Plan(settings, evaluator, shape.layers, models, choose_examples(settings, typical))


def _warn_of_misreading(typical: list[Render]) -> None:
    correct, accepted = (
        fmean(map(attrgetter(name), typical)) for name in ("is_correct", "is_accepted")
    )
    if correct < 0.8:
        note(
            f"Warning: the classifier reads only {correct:.0%} of typical images as their class. "
            "Check that it takes 0-1 input and numbers the classes as the generator does, and "
            "look at the generator's images with `gen-testing sample`."
        )
    elif accepted < 0.5:
        note(
            f"Warning: the classifier is sure enough of only {accepted:.0%} of typical images, so "
            "most seeds will be rejected. If it ends in a sigmoid or a second softmax, export its "
            "logits; else lower acceptance.min_confidence and acceptance.min_lead."
        )


def _check_present(stored: Settings, wanted: Settings, folder: Path, *, live: bool) -> None:
    """A run's models must still be where it says, unless they are named again."""
    if wanted.classifier.file is None and not live:
        raise InputError(
            f"{folder} was searched with a live model. Pass the same one to gen_testing.generate."
        )
    for model in ("generator",) if live else ("generator", "classifier"):
        file = file_of(wanted, model)
        if file == getattr(stored, model).file and not is_file(locate(file)):
            raise InputError(
                f"The {model} of {folder}, {file}, does not exist any more. Name its new place "
                f"with `gen-testing generate --{model} FILE`."
            )


def _check_arms(settings: Settings) -> None:
    objections = {arm.name: PROBES[arm.probe].objection(arm.psi) for arm in arms_of(settings)}
    if all(objections.values()):
        name, objection = objections.popitem()
        raise InputError(f"{name} is not applicable: {objection}. Choose a lower ψ.")


def _check_model(model: str, models: dict[str, Any], stored: dict[str, Any], folder: Path) -> None:
    if stored and stored[model]["sha256"] != models[model]["sha256"]:
        before, now = (
            f"{m[model]['name']} (SHA-256 {m[model]['sha256'][:8]})" for m in (stored, models)
        )
        raise _refusal(folder, [f"the {model} is {before} there, not {now}"])


def _check_same(stored: Settings, wanted: Settings, folder: Path) -> None:
    if found := differences(_deciding(stored), _deciding(wanted)):
        raise _refusal(folder, found)


def _deciding(settings: Settings) -> dict[str, Any]:
    """The settings that decide a block's result or how it is shown."""
    layer, search = settings.as_layer(), settings.search
    del layer["generator"], layer["classifier"]["file"], layer["data"]["path"]
    del layer["search"]["seeds"], layer["search"]["target"]
    if "fixed" not in search.schedules:
        del layer["search"]["psi"]
    if "adaptive" not in search.schedules:
        del layer["search"]["ladder"]
    layer["probe"] = {key: layer["probe"][key] for key in map(key_of, search.probes)}
    return layer


def _refusal(folder: Path, found: list[str]) -> InputError:
    return InputError(
        f"{folder} holds a run with other settings: {'; '.join(found)}. "
        "Use another --out, or leave those settings out to resume it."
    )
