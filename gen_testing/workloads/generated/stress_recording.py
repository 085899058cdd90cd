"""Classify a run's stress sample and real images, and store what reports and suites need."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from gen_testing.classifiers.classifier import Classifier
from gen_testing.config.schema import Settings
from gen_testing.data.collection import ImageCollection
from gen_testing.errors import InputError
from gen_testing.images import Pixels, count_hard_images
from gen_testing.probes.evaluator import Evaluator
from gen_testing.runs.rows import add_image
from gen_testing.runs.sample_queries import record_stress
from gen_testing.runs.schema import Row
from gen_testing.runs.store import Store
from gen_testing.runs.writing import record_model_labels
from gen_testing.utils.class_names import UNMAPPED
from gen_testing.weaknesses.attributes import measure_attributes, to_bytes
from gen_testing.workloads.generated import stress

# Of the errors that are stored, as examples of weaknesses.
_ERROR_IMAGES = 1000
_ERROR_BYTES = 2**24


def ensure_stress_sample(
    store: Store,
    evaluator: Evaluator,
    settings: Settings,
    open_real: Callable[[], ImageCollection | None],
    plan_stress: Callable[[Settings], stress.StressPlan],
    *,
    quiet: bool,
) -> None:
    """Draw the sample, unless the run has this one already. It is committed whole."""
    source = evaluator.source
    referee = evaluator.referee
    if not settings.stress.images or referee is None:
        return
    stored = store.optional_meta("stress")
    wanted: dict[str, Any] = {
        "images": settings.stress.images,
        "psi": list(settings.stress.psi),
        "referee": referee.sha256,
        "min_score": settings.referee.min_score,
    }
    with suppress(InputError):  # where the data is out of reach, what was measured on it stays
        collection = open_real()
        if collection is not None:
            wanted["real_sha256"] = stress.hash_real_images(collection)
    if settings.data.path or "real_sha256" in wanted:
        wanted["has_data"] = True
    if wanted.items() <= stored.items():
        return
    real = stress.read_real_images(open_real(), settings, source.image_shape)
    plan = plan_stress(settings)
    recorder = _Recorder(evaluator.classifier, settings, source.image_shape)
    batches = stress.draw_stress_sample(plan, referee, wanted["min_score"], quiet=quiet)
    rows: list[Row] = []
    for kept, pixels in batches:
        places = [(r.seed.number, r.seed.label, r.psi) for r in kept]
        rows += recorder.describe("generated", pixels, places)
    if real:
        numbered = [(n, label, None) for n, label in enumerate(real.labels.tolist())]
        described = recorder.describe("real", real.pixels, numbered)
        rows += [
            {**row, "unit": unit} for row, unit in zip(described, real.units.tolist(), strict=True)
        ]
    drawn = Counter(recipe.psi for recipe in plan.recipes)
    counts = {"drawn": [drawn[psi] for psi in settings.stress.psi]}
    record_model_labels(store, recorder.model_labels)
    record_stress(store, rows, recorder.images, {"has_data": False} | wanted | counts)


class _Recorder:
    def __init__(self, classifier: Classifier, settings: Settings, shape: Sequence[int]) -> None:
        self.images: dict[str, bytes] = {}
        self.model_labels: dict[str, str] = {}
        self._classifier = classifier
        self._hard_left = count_hard_images(shape)
        self._hard_psi = settings.stress.psi[len(settings.stress.psi) // 2]
        self._errors_left = min(_ERROR_IMAGES, _ERROR_BYTES // math.prod(shape))

    def describe(
        self, origin: str, pixels: Pixels, places: Sequence[tuple[int, int, float | None]]
    ) -> Iterator[Row]:
        """`places` holds the number, the class and the ψ of each image."""
        answers = self._classifier.predict(pixels).tolist()
        columns = places, pixels, answers, measure_attributes(pixels)
        for (number, label, psi), image, predicted, values in zip(*columns, strict=True):
            is_hard = psi is not None and psi >= self._hard_psi and self._hard_left > 0
            is_example = psi is not None and predicted != label and self._errors_left > 0
            self._hard_left -= is_hard
            self._errors_left -= is_example
            key = add_image(self.images, image) if is_hard or is_example else None
            if key and predicted == UNMAPPED:
                (self.model_labels[key],) = self._classifier.name_predictions(
                    image[None], [predicted]
                )
            yield {
                "origin": origin,
                "number": number,
                "unit": None,
                "class": label,
                "psi": psi,
                "predicted": predicted,
                "attributes": to_bytes(values),
                "is_hard": is_hard,
                "image": key,
            }
