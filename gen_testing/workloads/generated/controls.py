"""The explorer for generated images: one seed under any ψ and λ."""

from typing import TYPE_CHECKING, Any

from gen_testing.config.request import ClassifierLike, Request
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.probes.trial import Render
from gen_testing.sources.recipe import Mix, Recipe, Seed
from gen_testing.utils.config_types import MAX_PSI
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.ranges import MAX_INTEGER, Ranges
from gen_testing.utils.user_code import name_in_spec
from gen_testing.workloads.controls import Control, Controls, Loaded, Pair, Values

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator


class GeneratorControls(Controls):
    def list_rows(self) -> list[list[Control]]:
        names = map(printable_line, self.runs[0].readable_names)
        classes = {"choices": [(name, label) for label, name in enumerate(names)]}
        whole = {"precision": 0}
        narrow = {"min_width": 100}
        psi = _range(0.001, MAX_PSI, "Under 1 is more typical, and over 1 more unusual")
        centre = {
            "choices": ["global", "class"],
            "info": "The average image that a low ψ moves toward",
        }
        weight = _range(
            0, 1, "The share of the donor's style in those layers. At 0 it has no effect"
        )
        share = _range(0, 1, "Applies to the loaded candidate's seed only")
        share |= {"step": 0.005, "visible": False}  # until a guided candidate is loaded
        return [
            [
                Control("label", "Dropdown", "Class", 0, classes),
                Control("number", "Number", "Seed", 0, whole),
            ],
            [Control("psi", "Slider", "ψ", 1, psi)],
            [Control("centre", "Radio", "Centre", "global", centre)],
            [
                Control("donor_label", "Dropdown", "Donor's class", 1, classes | narrow),
                Control("donor_number", "Number", "Donor's seed", 1, whole | narrow),
                Control("layers", "Textbox", "Layers to mix", "3", narrow),
            ],
            [Control("weight", "Slider", "λ", 0, weight)],
            [Control("share", "Slider", "Share of the guided move", 0, share)],
        ]

    def values_for(self, recipe: Recipe) -> Values:
        values: dict[str, Any] = recipe.seed._asdict()
        values |= {"psi": recipe.psi, "centre": recipe.centre, "weight": 0}
        if recipe.offset:
            values["share"] = recipe.offset.share
        if recipe.mix:
            values["donor_label"], values["donor_number"] = recipe.mix.donor
            values["layers"] = ",".join(map(str, recipe.mix.layers))
            values["weight"] = recipe.mix.weight
        return values

    def request(self, settings: Settings, classifier: ClassifierLike | None) -> Request:
        if name_in_spec(settings.generator.file or ""):
            raise InputError("The explorer works only on a scan, or on a StyleGAN checkpoint.")
        return super().request(settings, classifier)

    def build_recipe(
        self, evaluator: "Evaluator", settings: Settings, values: Values, loaded: Loaded | None
    ) -> Recipe:
        return _build_recipe(values, evaluator.source.layers, settings.search.cutoff)

    def draw(
        self, evaluator: "Evaluator", settings: Settings, values: Values, loaded: Loaded | None
    ) -> Pair:
        """While the seed is the loaded candidate's, the comparison is with its stored source."""
        recipe = self.build_recipe(evaluator, settings, values, loaded)
        before: Render | None
        if loaded and loaded.recipe.seed == recipe.seed:
            before, after = _draw_candidate(evaluator, recipe, values["share"], loaded)
            remark = ", as the run recorded it"
        else:
            source = recipe._replace(mix=None) if recipe.mix else recipe._replace(psi=1.0)
            before, after = evaluator.evaluate([source, recipe])
            remark = ""
        caption = f"seed {recipe.seed.number}, ψ = {recipe.psi:g}"
        if recipe.mix:
            caption += f", λ = {recipe.mix.weight:g}"
        if before:
            caption += f"; the source has ψ = {before.recipe.psi:g}{remark}"
        return Pair(before, after, caption)


def _range(minimum: float, maximum: float, info: str) -> dict[str, Any]:
    return {"minimum": minimum, "maximum": maximum, "step": 0.001, "info": info}


def _draw_candidate(
    evaluator: "Evaluator", recipe: Recipe, share: float | None, loaded: Loaded
) -> tuple[Render | None, Render]:
    """Return the stored source, and `recipe` with the candidate's cutoff and some of its move."""
    offset = loaded.recipe.offset
    offset = offset._replace(share=share) if offset and share else None
    (after,) = evaluator.evaluate([recipe._replace(cutoff=loaded.recipe.cutoff, offset=offset)])
    if loaded.source is None:
        return None, after
    source, pixels = loaded.source
    probabilities = evaluator.classifier.probabilities(pixels[None])
    return evaluator.judge([source], pixels[None], probabilities)[0], after


def _build_recipe(values: Values, layers: int, cutoff: int | None) -> Recipe:
    seed = Seed(values["label"], values["number"])
    donor = Seed(values["donor_label"], values["donor_number"])
    for number in (seed.number, donor.number):
        if not 0 <= number <= MAX_INTEGER:
            raise InputError(f"A seed is a whole number from 0 to {MAX_INTEGER}.")
    weight = values["weight"]
    recipe = Recipe(seed, values["psi"], values["centre"], cutoff)
    if not weight:
        return recipe
    try:
        chosen = Ranges.parse(values["layers"])
    except ValueError as error:
        raise InputError(f"Layers {error}.") from None
    if chosen.last >= layers:
        raise InputError(f"The generator's layers are 0-{layers - 1}. Choose among those.")
    return recipe._replace(mix=Mix(donor, tuple(chosen), weight))
