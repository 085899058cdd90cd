"""The explorer for a scan: one stored photo, with a slider for each built-in condition."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gen_testing.config.request import ClassifierLike, Request
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.probes.trial import Render
from gen_testing.sources.condition_choice import read_caps
from gen_testing.sources.conditions import CONDITIONS, DONOR, describe_severity
from gen_testing.sources.photos import PhotoSource
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.workloads.controls import Control, Controls, Loaded, Pair, Values

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_SLIDER = {"minimum": 0, "maximum": 1, "step": 0.0001, "min_width": 220}


class PhotoControls(Controls):
    needs_candidate = True

    @property
    def _names(self) -> list[str]:
        used = {name for settings in self.runs for name in read_caps(settings.scan.conditions)}
        return [name for name in (*CONDITIONS, DONOR) if name in used]

    def list_rows(self) -> list[list[Control]]:
        donor = _SLIDER | {"info": "The light and colour of a photo of another class"}
        return [
            [
                Control(name, "Slider", name, 0, donor if name == DONOR else _SLIDER)
                for name in self._names
            ]
        ]

    def values_for(self, recipe: Recipe) -> Values:
        severities = dict(recipe.conditions)
        return {name: severities.get(name, 0) for name in self._names}

    def request(self, settings: Settings, classifier: ClassifierLike | None) -> Request:
        request = super().request(settings, classifier)
        return request.with_keys("scan", conditions=[*CONDITIONS, DONOR])

    def draw(
        self, evaluator: "Evaluator", settings: Settings, values: Values, loaded: Loaded | None
    ) -> Pair:
        if not loaded or not loaded.source:
            raise InputError("Open a candidate of a scan, from the gallery or by its id.")
        untouched, pixels = loaded.source
        assert isinstance(evaluator.source, PhotoSource)
        source = evaluator.source.with_photos([pixels])
        evaluator = replace(evaluator, source=source)
        (before,) = evaluator.evaluate([untouched])
        recipe = untouched.replace(conditions=values)
        if values.get(DONOR):
            mix = loaded.recipe.mix
            donor = mix.donor if mix else _choose_donor(source.donors, before)
            recipe = recipe.replace(mix=(donor, (), values[DONOR]))
        (after,) = evaluator.evaluate([recipe])

        changes = [f"{name} ({describe_severity(name, s)})" for name, s in recipe.conditions]
        caption = ", ".join(changes) or "untouched"
        if recipe.mix:
            caption += f"; the donor is {source.setup.donors[recipe.mix.donor.number].file}"
        own = [name for name, _ in loaded.recipe.conditions if name not in values]
        if own:
            caption += f"; without your own {', '.join(own)}"
        return Pair(before, after, caption)


def _choose_donor(donors: Sequence[Seed], untouched: Render) -> Seed:
    """Take one of the likeliest rival class, as the donor probe does first."""
    if not donors:
        raise InputError("This scan has no photo to take the light from. Set donor back to 0.")
    label = untouched.recipe.seed.label
    return max(donors, key=lambda d: (d.label != label, untouched.probabilities[d.label]))
