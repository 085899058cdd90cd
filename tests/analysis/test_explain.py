import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import gen_testing
from gen_testing.analysis.explaining import deepcover
from gen_testing.analysis.explaining.image import MaskOptions, described, explain_image
from gen_testing.images import decode_data_uri
from gen_testing.runs import analyses
from gen_testing.utils.model_files import locate
from tests.support.helpers import candidates, classifier_of, saved_images, snapshot


def both(visible):
    return visible[:, 0] & visible[:, 1]


def test_the_worked_example():
    masked = np.array(list(product([False, True], repeat=4)))
    counts = deepcover.spectrum(masked, both(~masked))
    assert np.array(counts).T.tolist() == [[8, 0, 4, 4]] * 2 + [[6, 2, 6, 2]] * 2
    found = np.array([deepcover.suspicion(name, counts)[[0, 2]] for name in deepcover.MEASURES])
    assert found.T[0] == pytest.approx([0.8165, 1, 0.6667, 8], rel=1e-4)
    assert found.T[1] == pytest.approx([0.6124, 0.5, 0.0002998, 4], rel=2e-4)
    order = np.arange(4)
    assert (deepcover.sufficient(both, order, 4), deepcover.deletion(both, order, 4)) == (2, 1)
    nothing = deepcover.spectrum(masked[:1], np.array([True]))
    assert not any(deepcover.suspicion(name, nothing).any() for name in deepcover.MEASURES)


def test_the_masked_share_follows_each_outcome_though_mutants_come_in_batches():
    calls = []

    def keeps(visible):
        calls.append(len(visible))
        return visible.mean(axis=1) > 0.25

    masked, passes = deepcover.mutants(keeps, 20_000, 600, np.random.RandomState(0))
    shares = masked.mean(axis=1)
    assert shares[0] == pytest.approx(1 / 5, abs=0.02)
    assert np.diff(shares) == pytest.approx(np.where(passes[:-1], 1 / 6, -1 / 6), abs=0.02)
    assert len(masked) == 600 and len(calls) < 25 and sum(calls) < 900


@given(st.integers(0, 10**6), st.integers(1, 40))
@example(seed=38518, cells=33)  # a whole batch of cells stays, and the next one can go
def test_batched_pruning_equals_trying_one_cell_at_a_time(seed, cells):
    rng = np.random.RandomState(seed)
    weights, chosen = rng.randint(-3, 9, cells), rng.permutation(cells)

    def keeps(visible):
        return visible @ weights >= weights.sum() - abs(weights.sum()) // 2

    expected, before = np.ones(cells, bool), None
    while not np.array_equal(expected, before):
        before = expected.copy()
        for cell in chosen[::-1]:
            without = expected & (np.arange(cells) != cell)
            expected = without if keeps(without[None]) else expected
    assert np.array_equal(deepcover.pruned(keeps, chosen, cells), expected)


@pytest.mark.parametrize("measure", deepcover.MEASURES)
@pytest.mark.parametrize(("size", "channels"), [(20, 1), (130, 3)])
def test_a_planted_trigger_is_found_exactly(measure, size, channels):
    image = np.random.RandomState(0).randint(10, 200, (size, size, channels), dtype=np.uint8)
    patch = np.s_[6:9, 12:15] if size == 20 else np.s_[6:12, 12:18]
    image[patch] = 255

    def read(images):
        return (images[:, *patch] == 255).all(axis=(1, 2, 3)).astype(int)

    side = described(explain_image(read, image, MaskOptions(600, measure, 0)), image)
    assert np.array_equal((decode_data_uri(side.minimal) == 255).all(axis=2), image[..., 0] == 255)
    assert side.size == image[patch][..., 0].size / size**2
    assert 0 < side.deletion <= side.size


def test_a_runs_sets_keep_their_labels_and_no_pixel_can_go(cli, digits_run):
    before = snapshot(digits_run)
    found = json.loads(cli("explain", digits_run, "--limit=3", "--out=why.png", "--json").stdout)
    assert before.items() < snapshot(digits_run).items()
    rows = {
        row["id"]: (row, image)
        for row, image in zip(candidates(digits_run), saved_images(digits_run), strict=True)
    }
    read = (
        classifier_of(locate("bundled:mnist-classifier.onnx"), 10, np.zeros((2, 28, 28, 1), "u1"))
    ).answer
    assert len({rows[one["id"]][0]["class"] for one in found["explanations"]}) == 3
    for one in found["explanations"]:
        (row, image), file = (
            rows[one["id"]],
            analyses.place(digits_run, analyses.Explanation, one["id"]),
        )
        assert (one["source"]["label"], one["candidate"]["label"]) == (
            int(row["class"]),
            int(row["predicted"]),
        )
        shown = (
            np.ptp(
                decode_data_uri(analyses.read(file, analyses.Explanation).candidate.minimal), axis=2
            )
            == 0
        )
        assert shown.sum() == one["candidate"]["pixels"]
        fewer = [shown & (np.arange(784) != n).reshape(28, 28) for n in np.flatnonzero(shown)]
        first, *others = read((np.array([shown, *fewer]) * image)[..., None])
        assert first == int(row["predicted"]) and first not in others
    assert Path(gen_testing.report(digits_run)["page"]).read_text().count('alt="heat"') == 6
    assert Image.open("why.png").height > 6 * 28


def test_any_image_file_is_explained_and_a_telling_background_is_named(cli):
    Image.fromarray(gen_testing.sample(classes=3, seeds=0)["images"][0]).convert("RGB").resize(
        (90, 90)
    ).save("3.JPG")
    assert "3.JPG is read as 3 from" in cli("explain", "3.JPG").stdout
    Image.new("L", (28, 28)).save("blank.png")
    result = cli("explain", "blank.png")
    assert "from 0 pixels" in result.stdout and "bare background already" in result.stderr


def test_bad_requests_are_refused(digits_run, refused, shared):
    other = shared / "classifiers/mnist_torch_lenet.onnx"
    assert "not the classifier that" in refused("explain", digits_run, "--classifier", other)
    assert "no candidate 'x1'" in refused("explain", digits_run, "--id=x1")
    assert "0 to 255" in refused("explain", digits_run, "--background=300")
    assert "does not exist" in refused("explain", "missing.png")
    (one,) = gen_testing.explain(digits_run, limit=1, mutants=50)["explanations"]
    file = analyses.place(digits_run, analyses.Explanation, one["id"])
    text = file.read_text()
    file.write_text(text.replace("data:image/png", "https://elsewhere.example/"))
    assert "is damaged" in refused("report", digits_run)
    file.write_text(text.replace('"version":1', '"version":2'))
    assert "Upgrade gen-testing" in refused("report", digits_run)
