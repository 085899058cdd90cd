"""The probes along conditions, on a model whose lead falls by a known amount under each."""

from collections import Counter

import numpy as np
import pytest

import gen_testing
from tests.support.helpers import query

LEAD = 4  # so a find must trail by 1
PHOTOS = 3


def mark(column):
    def condition(image, severity, rng):
        image.putpixel((column, 0), (round(255 * severity),) * 3)
        return image

    condition.__name__ = f"c{column}"
    return condition


class Additive:
    """Each condition costs its harm times its severity, or its rival harm with input from −1."""

    def __init__(self, *harms, rival_harms=None):
        self.harms = np.array(harms, float)
        self.rival_harms = np.array(rival_harms or harms, float)
        self.rival_leads = []

    def __call__(self, images):
        images = np.asarray(images)
        is_rival = images[:, 0, 1, 0] < -0.5
        severities = images[:, 0, 0, : len(self.harms)]
        severities = np.where(is_rival[:, None], (severities + 1) / 2, severities)
        leads = LEAD - severities @ self.harms
        self.rival_leads += leads[is_rival].tolist()
        leads[is_rival] = LEAD - severities[is_rival] @ self.rival_harms
        return np.stack([leads + 20, np.full(len(leads), 20)], axis=1) - 21


class ByCondition:
    """Gives an image the lowest score of its conditions."""

    def __init__(self, *scores):
        self.by_condition = np.array(scores)

    def scores(self, images, labels):
        has = images[:, 0, : len(self.by_condition), 0] > 0
        return np.where(has, self.by_condition, 1).min(axis=1)


def find_conditions(model, referee="none", rivals=(), **config):
    """Return the conditions of each photo's finds, which must be the same for all."""
    images = np.random.RandomState(0).randint(0, 255, (PHOTOS, 16, 16, 3), "u1")
    images[:, :2] = 0
    np.savez("photos.npz", images=images)
    config["classifier"] = {"range": [0, 1], "rivals": rivals, "outputs": "logits"}
    config["scan"] = {"rate_photos": 0, "rate_share": 0}
    conditions = list(map(mark, range(len(model.harms))))
    flags = {"unlabelled": True, "size": 16, "quiet": True, "out": "run", "config": config}
    run = gen_testing.scan(model, "photos.npz", conditions=conditions, referee=referee, **flags)
    finds = Counter("+".join(dict(find.recipe.conditions)) for find in gen_testing.open_run(run))
    assert set(finds.values()) <= {PHOTOS}
    return set(finds)


def test_further_finds_use_other_conditions_up_to_three():
    assert find_conditions(Additive(5.5, 4, 3.9, 3.8, 3.7, 3.6, 3.5)) == {"c0", "c1+c2", "c3+c4"}


def test_with_one_find_for_a_photo_conditions_are_combined_only_where_none_is_enough():
    probe = {"combination": {"max_finds": 1}}
    assert find_conditions(Additive(6, 3.5, 3.4), probe=probe) == {"c0"}


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ((0.9, 0.9, 0.9), {"c0", "c1+c2"}),
        ((0.9, 0.9, 0.6), {"c0"}),  # enough for a first find only
        ((0.6, 0.9, 0.9), {"c0"}),
        ((0.1, 0.9, 0.6), {"c1+c2"}),
    ],
)
def test_a_photo_has_several_finds_only_if_the_referee_is_sure_of_each(scores, expected):
    assert find_conditions(Additive(6, 3.5, 3.4), ByCondition(*scores)) == expected


def test_harmless_conditions_are_combined_only_in_the_first_attempt():
    assert find_conditions(Additive(*[0.1] * 6)) == set()
    combined = "SELECT renders FROM trials JOIN arms USING (arm) WHERE probe = 'combination'"
    assert [row["renders"] for row in query("run", combined)] == [2] * PHOTOS


def test_a_find_is_wrong_for_the_rivals_and_they_are_asked_only_about_wide_errors():
    model = Additive(6, 6, 4.5, rival_harms=[0, 6, 0])
    assert find_conditions(model, rivals=["inception"]) == {"c1"}
    errors = [lead for lead in model.rival_leads if lead < 0]
    assert errors and max(errors) <= -LEAD / 4


def test_a_find_is_lowered_only_as_far_as_the_rivals_err_too():
    assert find_conditions(Additive(7.9, rival_harms=[4.5]), rivals=["inception"]) == {"c0"}
    assert all(find.recipe.conditions[0][1] > LEAD / 4.5 for find in gen_testing.open_run("run"))
