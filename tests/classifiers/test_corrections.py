"""On photos, a wrong feed is named, and ruling one out takes few images."""

import numpy as np
import pytest
import torch

from gen_testing.classifiers.feeding.setup import set_up_classifier
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.data.collection import ImageCollection
from tests.support.colours import COLOURS, NAMES, Nearest

ROLLED = np.roll(COLOURS, 1, axis=0)


def find_problem(centres, spread=10):
    """Return the accuracy, the problem, and the number of images that finding it took."""
    rng = np.random.default_rng(0)
    labels = np.arange(60) % len(NAMES)
    pixels = COLOURS[labels, None, None] + rng.normal(0, spread, (60, 1, 1, 3))
    pixels = (pixels + rng.normal(0, 12, (60, 72, 72, 1))).clip(0, 255).astype(np.uint8)
    images = ImageCollection.from_pixels("photos", pixels, labels, NAMES)
    model = Nearest(centres).eval()
    adapter = load_adapter(model, torch.device("cpu"))
    stated = ClassifierOptions(range=(0, 1), resize=(72, 72))
    setup = set_up_classifier(adapter, stated, images, as_they_are=True)
    sizes = []
    accuracy = setup.accuracy
    model.register_forward_hook(lambda _, given, __: sizes.append(len(given[0])))
    return accuracy, setup.problem, sum(sizes)


@pytest.mark.parametrize(
    ("centres", "cause"),
    [
        (COLOURS, "with 0-255 input."),
        (1 - COLOURS / 255, "with black and white exchanged."),
        (COLOURS[:, ::-1] / 255, "with BGR channels."),
        (ROLLED / 255, "with its labels in another order."),
        (ROLLED, "with 0-255 input and its labels in another order."),
    ],
)
def test_the_cause_is_named(centres, cause):
    assert cause in find_problem(centres)[1].text


@pytest.mark.parametrize(("spread", "most_images"), [(46, 90), (70, 200)])
def test_a_model_that_is_merely_weak_takes_few_images(spread, most_images):
    accuracy, problem, images = find_problem(COLOURS / 255, spread)
    assert accuracy < 0.8 and problem is None
    assert 0 < images <= most_images
