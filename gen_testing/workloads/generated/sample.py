"""Give every model one stress sample, and the same real images if there are any."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.weaknesses.attributes import measure_attributes
from gen_testing.weaknesses.sample import Sample
from gen_testing.workloads.answers import Answers, AnswerSet, ClassSample
from gen_testing.workloads.generated import stress


def classify_sample(
    settings: Settings,
    plan: stress.StressPlan,
    referee: LoadedReferee,
    classifiers: list[Classifier],
    real_images: ImageCollection | None,
    *,
    quiet: bool,
) -> Answers:
    source = plan.source
    real = stress.read_real_images(real_images, settings, source.image_shape)
    min_score = settings.referee.min_score
    kept = []
    attributes = []
    answers = []
    for batch in stress.draw_stress_sample(plan, referee, min_score, quiet=quiet):
        kept += batch.recipes
        attributes.append(measure_attributes(batch.pixels))
        answers.append(_classify(classifiers, batch.pixels))
    if not kept:
        raise InputError(
            "The referee accepts no image of the stress sample. Check it with `gen-testing "
            "doctor`, or lower referee.min_score."
        )
    labels, numbers = np.array([recipe.seed for recipe in kept]).T
    predicted, *rivals = np.concatenate(answers, axis=2)
    values = np.concatenate(attributes)
    sets = {
        "stress": AnswerSet(
            "stress",
            [Sample(numbers, numbers, labels, row, values) for row in predicted],
            np.array([f"ψ = {recipe.psi:g}" for recipe in kept]),
            lambda row: source.render([kept[row]])[0],
            [rival != labels for rival in rivals],
        )
    }
    if real:
        sets["real"] = _classify_real(classifiers, real)
    by_class = ClassSample.of(sets["stress"])
    draws = len(plan.recipes) if source.is_unconditional else None
    return Answers(
        classifiers[0].readable_names, classifiers, sets, by_class, source.name, free_draws=draws
    )


def _classify(classifiers: Sequence[Classifier], pixels: Pixels) -> NDArray[np.int64]:
    """Return the answers by way, model and image. The rival preprocessings follow the chosen."""
    chosen = [classifier.predict(pixels) for classifier in classifiers]
    answers = [chosen]
    rivals = [dict(zip(each.options.rivals, each.rivals, strict=True)) for each in classifiers]
    for name in sorted({name for own in rivals for name in own}):
        pairs = zip(rivals, chosen, strict=True)
        answers.append([own[name].predict(pixels) if name in own else row for own, row in pairs])
    return np.array(answers)


def _classify_real(classifiers: Sequence[Classifier], real: stress.RealImages) -> AnswerSet:
    predicted, *rivals = _classify(classifiers, real.pixels)
    numbers = np.arange(len(real.labels))
    values = measure_attributes(real.pixels)
    samples = [Sample(numbers, real.units, real.labels, row, values) for row in predicted]
    errors = [rival != real.labels for rival in rivals]
    return AnswerSet("real", samples, None, real.pixels.__getitem__, errors)
