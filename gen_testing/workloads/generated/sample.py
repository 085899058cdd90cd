"""Give every model the same stress sample and real images, until a comparison can tell."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.sources.recipe import Recipe
from gen_testing.weaknesses.attributes import Values, measure_attributes
from gen_testing.weaknesses.sample import Integers, Mask, Sample
from gen_testing.workloads.answers import Answers, AnswerSet, ClassSample, Stopping
from gen_testing.workloads.generated import stress
from gen_testing.workloads.looks import Look, list_looks, list_open_classes, look_until_settled

# The first look takes an eighth: fewer images would save little time, and show few weaknesses.
_FIRST_PART = 8
_FEWEST_IMAGES = 100


def classify_sample(
    settings: Settings,
    plan: stress.StressPlan,
    referee: LoadedReferee,
    classifiers: list[Classifier],
    real_images: ImageCollection | None,
    stopping: Stopping,
    *,
    quiet: bool,
) -> Answers:
    source = plan.source
    real = stress.read_real_images(real_images, settings, source.image_shape)

    def list_own_looks(images: int) -> list[Look]:
        fewest = max(images // _FIRST_PART, _FEWEST_IMAGES)
        return list_looks(images, images if stopping.limit else fewest)

    def is_settled(answers: AnswerSet) -> bool:
        if not answers.samples or not stopping.is_settled(answers):
            return False
        sample = ClassSample.of(answers)
        return not list_open_classes(sample, np.unique(sample.labels).tolist())

    draws = _StressDraws(plan, referee, settings.referee.min_score, classifiers, quiet)
    drawn = look_until_settled(list_own_looks(len(plan.recipes)), draws.classify, is_settled)
    if not drawn.samples:
        raise InputError(
            "The referee accepts no image of the stress sample. Check it with `gen-testing "
            "doctor`, or lower referee.min_score."
        )
    sets = {"stress": drawn}
    if real:
        looks = list_own_looks(len(real.labels))
        classify = partial(_classify_real, real, _AnswerTable(classifiers))
        sets["real"] = look_until_settled(looks, classify, stopping.is_settled)
    by_class = ClassSample.of(drawn)
    is_free = source.is_unconditional
    return Answers(
        classifiers[0].readable_names,
        classifiers,
        sets,
        by_class,
        source.name,
        has_free_draws=is_free,
    )


class _AnswerTable:
    """The attributes of the images so far, and every model's answers on them."""

    def __init__(self, classifiers: Sequence[Classifier]) -> None:
        self._classifiers = classifiers
        self._attributes: list[Values] = []
        self._answers: list[Integers] = []

    def __len__(self) -> int:
        return sum(map(len, self._attributes))

    def add(self, pixels: Pixels) -> None:
        self._attributes.append(measure_attributes(pixels))
        self._answers.append(_classify(self._classifiers, pixels))

    def read(
        self, numbers: Integers, units: Integers, labels: Integers
    ) -> tuple[list[Sample], list[Mask]]:
        """Return each model's sample, and the errors under each rival preprocessing."""
        predicted, *rivals = np.concatenate(self._answers, axis=2)
        values = np.concatenate(self._attributes)
        samples = [Sample(numbers, units, labels, row, values) for row in predicted]
        return samples, [rival != labels for rival in rivals]


class _StressDraws:
    """Draws the first images of a plan. They are not kept, so all ways classify them at once."""

    def __init__(
        self,
        plan: stress.StressPlan,
        referee: LoadedReferee,
        min_score: float,
        classifiers: Sequence[Classifier],
        quiet: bool,
    ) -> None:
        self._plan = plan
        self._draw = partial(
            stress.draw_stress_sample, referee=referee, min_score=min_score, quiet=quiet
        )
        self._table = _AnswerTable(classifiers)
        self._drawn = 0
        self._kept: list[Recipe] = []

    def classify(self, count: int, _with_rivals: bool) -> AnswerSet:
        """Return the answers for those of `count` draws that are kept, or else no samples."""
        if count > self._drawn:
            recipes = self._plan.recipes[self._drawn : count]
            for batch in self._draw(self._plan._replace(recipes=recipes)):
                self._kept += batch.recipes
                self._table.add(batch.pixels)
            self._drawn = count
        kept = self._kept

        def draw(row: int) -> Pixels:
            return np.asarray(self._plan.source.render([kept[row]])[0])

        if not kept:
            return AnswerSet("stress", [], None, draw)
        labels, numbers = np.array([recipe.seed for recipe in kept]).T
        samples, rival_errors = self._table.read(numbers, numbers, labels)
        groups = np.array([f"ψ = {recipe.psi:g}" for recipe in kept])
        return AnswerSet("stress", samples, groups, draw, rival_errors, drawn=count)


def _classify_real(
    real: stress.RealImages, table: _AnswerTable, count: int, _with_rivals: bool
) -> AnswerSet:
    """Return the answers for the first real images. Each is classified only once."""
    pixels = real.pixels[:count]
    if len(pixels) > len(table):
        table.add(pixels[len(table) :])
    samples, rival_errors = table.read(np.arange(count), real.units[:count], real.labels[:count])
    return AnswerSet("real", samples, None, pixels.__getitem__, rival_errors)


def _classify(classifiers: Sequence[Classifier], pixels: Pixels) -> Integers:
    """Return the answers by way, model and image. The rival preprocessings follow the chosen."""
    chosen = [classifier.predict(pixels) for classifier in classifiers]
    answers = [chosen]
    rivals = [dict(zip(each.options.rivals, each.rivals, strict=True)) for each in classifiers]
    for name in sorted({name for own in rivals for name in own}):
        pairs = zip(rivals, chosen, strict=True)
        answers.append([own[name].predict(pixels) if name in own else row for own, row in pairs])
    return np.array(answers)
