"""Keep open the ways of feeding a model that matter only on the field photos."""

from gen_testing.classifiers.feeding.setup import ClassifierSetup
from gen_testing.classifiers.feeding.trial import Trial
from gen_testing.classifiers.feeding.ways import FILTER, FRAMING, list_ways
from gen_testing.data.collection import ImageCollection


def allow_for_field(setup: ClassifierSetup, photos: ImageCollection) -> ClassifierSetup:
    """Add the ways that the set-up's own photos could not tell apart, since they fit the frame.

    Labelled photos are often resized already, and field photos are not.
    """
    in_field = Trial(setup.trial.adapter, photos, setup.trial.channels, as_they_are=False)

    def list_untried(topic: str) -> list[str]:
        tried = list_ways(topic, setup.trial, setup.stated, setup.way).usual
        needed = list_ways(topic, in_field, setup.stated, setup.way).usual
        return [name for name in needed if name not in tried]

    choices = {}
    framings = list(setup.choices.get(FRAMING, [setup.frame.fit]))
    if "crop" in framings and "stretch" in list_untried(FRAMING):
        choices[FRAMING] = [*framings, "stretch"]
    filters = list_untried(FILTER)
    if filters:
        choices[FILTER] = filters
    return setup.with_choices(choices)
