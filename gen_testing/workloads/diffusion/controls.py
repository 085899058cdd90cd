"""The explorer for a diffusion model: one draw or photo under any ψ and λ."""

from typing import TYPE_CHECKING

from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.sources.recipe import Recipe
from gen_testing.workloads.controls import Control, Loaded, Values
from gen_testing.workloads.generated.controls import GeneratorControls

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_WORDS = {
    "psi": ("ψ", "Scales the starting noise. Under 1 the image fades"),
    "donor_number": ("Donor", "Chooses among the run's examples of that class"),
    "layers": ("Bands to mix", "0 is the coarsest, and 3 the finest"),
    "weight": ("λ", "The share of the donor in those bands. At 0 it has no effect"),
}
_CHANGES = {"layers": "2", "donor_number": 0}


class DiffusionControls(GeneratorControls):
    opens_on_candidate = True

    def list_rows(self) -> list[list[Control]]:
        rows = [
            [_reword(control) for control in row if control.key not in ("label", "centre")]
            for row in super().list_rows()
        ]
        return [row for row in rows if row]

    def build_recipe(
        self, evaluator: "Evaluator", settings: Settings, values: Values, loaded: Loaded | None
    ) -> Recipe:
        """Another draw than the loaded candidate's has the class that the classifier reads."""
        values = {**values, "label": loaded.recipe.seed.label if loaded else 0, "centre": "global"}
        recipe = super().build_recipe(evaluator, settings, values, loaded)
        recipe = recipe._replace(family=evaluator.source.family)
        if not evaluator.source.is_unconditional:
            if loaded is None:
                raise InputError("This run varies photos. Open a candidate from the gallery.")
            recipe = recipe._replace(photo=loaded.recipe.photo)
        elif loaded is None or loaded.recipe.seed != recipe.seed:
            (plain,) = evaluator.evaluate([Recipe(recipe.seed, family=recipe.family)])
            recipe = recipe.with_label(int(plain.probabilities.argmax()))
        unsupported = evaluator.source.find_unsupported(recipe)
        if unsupported:
            raise InputError(f"That is {unsupported}. Choose another.")
        return recipe


def _reword(control: Control) -> Control:
    if control.key not in _WORDS:
        return control
    label, info = _WORDS[control.key]
    options = {**control.options, "info": info}
    if control.key == "psi":
        options |= {"minimum": 0.5, "maximum": 1.5}
    value = _CHANGES.get(control.key, control.value)
    return control._replace(label=label, value=value, options=options)
