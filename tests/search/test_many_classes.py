"""Work grows with the classes that are searched, and blocks stay small."""

from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing import InputError
from tests.support.helpers import candidates, query
from tests.support.jobs import create_job


class Codes:
    """The first two pixels hold the class. The others are noise."""

    def __init__(self, classes, side=8, channels=1):
        self.class_names = [f"class {n}" for n in range(classes)]
        self.image_shape, self.rendered = (side, side, channels), 0

    def render(self, recipes):
        self.rendered += len(recipes)
        rngs = (np.random.default_rng(recipe.seed) for recipe in recipes)
        images = np.stack([rng.integers(0, 256, self.image_shape, np.uint8) for rng in rngs])
        images[:, 0, :2, 0] = [divmod(recipe.seed.label, 200) for recipe in recipes]
        return images


class Reader:
    """Reads the class, except where the last pixel is bright."""

    def __init__(self, classes, shift=0):
        self.classes, self.shift, self.asked = classes, shift, 0

    def __call__(self, images):
        self.asked += len(images)
        levels = (255 * images[:, 0]).round().long()
        labels = 200 * levels[:, 0, 0] + levels[:, 0, 1] + (levels[:, -1, -1] > 240) + self.shift
        return 20.0 * torch.nn.functional.one_hot(labels % self.classes, self.classes) - 1.5


def block_sizes(run):
    rows = query(run, "SELECT count(*) AS seeds FROM trials WHERE arm = 0 GROUP BY block")
    return [row["seeds"] for row in rows]


def test_one_class_of_a_thousand_costs_no_more_than_one_of_ten():
    work = []
    for classes in (10, 1000):
        source, reader = Codes(classes), Reader(classes)
        for seeds in (0, 1):  # the second call resumes
            flags = {"generator": source, "classifier": reader, "classes": "class 7"}
            gen_testing.generate(f"run{classes}", seeds=seeds, **flags)
        work.append(np.array([source.rendered, reader.asked]))
    assert (work[1] <= work[0]).all()
    assert {"class": 7} in query(
        Path("run1000"), "SELECT class FROM examples WHERE role = 'example'"
    )


def test_blocks_split_many_classes_and_an_extended_run_equals_a_whole_one(cli):
    flags = {"generator": Codes(250), "classifier": Reader(250)}
    whole = gen_testing.generate("whole", seeds="0-1", **flags)
    gen_testing.generate("parts", seeds="0", **flags)
    assert candidates(gen_testing.generate("parts", seeds="1", **flags)) == candidates(whole) != []
    assert block_sizes(whole) == [84, 84, 82] * 2
    assert len(query(whole, "SELECT DISTINCT class FROM examples")) == 250
    assert gen_testing.report(whole).runs[0]["complete"]
    cli("doctor", whole)


def test_a_label_order_is_not_advised_from_a_few_classes():
    with pytest.raises(InputError, match=r"another order.*the class of each of the model's labels"):
        gen_testing.generate("run", generator=Codes(500), classifier=Reader(500, 1), classes=3)


def test_large_images_get_small_blocks_and_controls():
    class Patient:
        def search(self, source):
            yield source.recipe

    flags = {"generator": Codes(12, 256, 3), "classifier": Reader(12), "seeds": "0-3"}
    run = gen_testing.generate("run", probes=["random", Patient], **flags)
    assert max(block_sizes(run)) == 1
    gen_testing.export(run, out="suite", include="all")
    assert Path("suite/controls.npz").stat().st_size < 5e6
    assert len(set(np.load("suite/controls.npz")["classes"])) == 12


@pytest.mark.parametrize("preset", ["mnist", "fashion-mnist", "cifar10"])
def test_the_presets_keep_blocks_of_a_hundred_seeds(preset, brief_preflight):
    search = create_job(preset).settings.search
    assert (search.block_size, search.block_classes) == (10, None)
