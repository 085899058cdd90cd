"""What every probe for a generator must do, under every schedule."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing.probes.probe import SeedProbe
from gen_testing.runs.database import open_store
from gen_testing.runs.integrity import find_damage
from tests.support import planted
from tests.support.helpers import candidates, query, saved_images
from tests.support.planted import PROBES

SCHEDULES = {"adaptive": {}, "fixed": {"psi": 0.7}, "sweep": {"psi": [1, 0.8, 0.6], "cutoff": 6}}


class Watched(planted.Classifier):
    def __init__(self):
        super().__init__()
        self.batches = []

    def forward(self, images):
        levels = images * 255
        if Path("run/run.db").exists() and torch.allclose(levels, levels.round(), atol=1e-4):
            self.batches.append(len(images))
        return super().forward(images)


def probabilities(images):
    batch = torch.from_numpy(np.asarray(images)).reshape(-1, 1, planted.SIZE, planted.SIZE) / 255
    return planted.Classifier()(batch).softmax(dim=1).numpy()


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("probe", PROBES)
def test_contract(refereed, probe, schedule):
    flags = {"config": refereed, "probes": probe, "stress": 0, "seeds": "0-7"}
    flags |= SCHEDULES[schedule]
    if probe == "first-flip-outward":
        flags["config"] = {"base": str(refereed), "probe": {probe: {"ladder": [2, 3]}}}
        flags |= {"fixed": {"psi": 3}, "sweep": {"psi": [3, 2.5]}}.get(schedule, {})
    if probe == "frontier":
        flags["config"] = {"base": str(refereed), "probe": {probe: {"budget": 80}}}
    classifier = Watched()
    run = gen_testing.generate("run", classifier=classifier, **flags)
    rows, images = candidates(run), saved_images(run)

    # It finds the planted weakness, and each PNG is misclassified as recorded, by the margin.
    assert len({row["id"] for row in rows}) == len(rows) > 0
    for row, p in zip(rows, probabilities(images), strict=True):
        assert p.argmax() == int(row["predicted"]) != int(row["class"])
        assert p.max() - p[int(row["class"])] >= 0.01 - 1e-6
        assert float(row["confidence"]) == pytest.approx(p.max(), abs=1e-3)

    # Each has the referee's score.
    scores = gen_testing.score(images, [int(row["class"]) for row in rows], config=refereed)
    assert [float(row["score"]) for row in rows] == pytest.approx(scores, abs=1e-3)

    # Each recipe renders again.
    assert np.abs(gen_testing.rerender(run)["images"].astype(int) - images).max() <= 1

    # A flip's source and its frontier partner are classified correctly.
    with open_store(run) as store:
        for flip in query(run, "SELECT * FROM flips WHERE source_image IS NOT NULL"):
            pair = [store.pixels(flip[key]) for key in ("source_image", "inner_image")]
            assert probabilities(pair).argmax(axis=1).tolist() == [flip["class"]] * 2
            assert json.loads(flip["recipe"])["seed"] == flip["seed"]

    # Every seed has an outcome in every arm. The classifier sees 8-bit pixels in 0-1, in
    # batches, and after the preflight every one of them is counted.
    arms = query(run, "SELECT count(*) AS seeds, sum(renders) AS renders FROM trials GROUP BY arm")
    assert {arm["seeds"] for arm in arms} == {24}
    for_stability = 6 * len(rows)  # measured afterwards, so no cost of the search
    renders, asked = sum(arm["renders"] for arm in arms), sum(classifier.batches) - for_stability
    if probe.startswith("first-flip") and schedule == "sweep":
        renders -= 24  # both arms count each seed's source, which is drawn once
    assert renders == asked or (probe == "guided" and renders < asked <= 7 * renders)  # its copies
    assert np.mean(classifier.batches) > 4

    # Going on from inside a block keeps every find. If the seeds are independent, it changes none.
    first = candidates(
        gen_testing.generate("parts", classifier=Watched(), **flags | {"seeds": "0-1"})
    )
    both = candidates(gen_testing.generate("parts", classifier=Watched(), **flags))
    assert [row for row in both if int(row["seed"]) <= 1] == first
    alike = 0 if isinstance(PROBES[probe], SeedProbe) else 4  # where the next block starts
    assert [r for r in both if int(r["seed"]) >= alike] == [
        r for r in rows if int(r["seed"]) >= alike
    ]
    with open_store(Path("parts")) as store:
        assert find_damage(store) is None
