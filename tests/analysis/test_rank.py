import csv
import json
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import gen_testing
from gen_testing.analysis.ranking import metrics, scores
from gen_testing.analysis.ranking.checkpoints import (
    angle_spread,
    list_checkpoints,
    pool_size,
    select_farthest,
)
from gen_testing.training.networks import lenet, to_onnx
from gen_testing.utils.model_files import locate
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.queue import Queue
from gen_testing.validation.study_setup import prepare_judging
from tests.support.helpers import candidates, query, snapshot, with_gradients, write_idx
from tests.training.test_training import bars

LENET = locate("bundled:mnist-classifier.onnx")


class Trap:
    def __reduce__(self):
        return shutil.rmtree, ("dicts",)


def test_the_worked_examples():
    assert angle_spread(np.array([[1.0, 0], [0, 1], [-1, 0]])) == pytest.approx(0.4714, abs=1e-4)
    assert select_farthest([0.30, 0.22, 0.12, 0.08, 0.05], 3) == [4, 0, 1]
    # Ties go to the later checkpoint.
    assert select_farthest([0.2, 0.2, 0.2, 0.1], 3) == [3, 2, 1]
    assert [pool_size(n) for n in (1, 10, 11, 100)] == [1, 9, 10, 90]
    earlier, final = (
        np.array([[p, 1 - p] for p in row]) for row in ((0.9, 0.3, 0.6), (0.9, 0.8, 0.6))
    )
    instability = scores.total_variation(earlier, final) / 2
    assert instability == pytest.approx([0, 0.25, 0])
    assert scores.ncip(instability, final) == pytest.approx([-1.7762, 1.1470, 0.6292], abs=1e-4)
    assert not scores.ncip(np.zeros(3), final[[0, 0, 0]]).any()
    flags = [True, False, True, False, False]
    assert (metrics.rauc(flags), metrics.rauc(flags, 3), metrics.apfd(flags)) == pytest.approx(
        (8 / 9, 0.8, 0.7)
    )
    assert metrics.rauc([False]) is metrics.apfd([False]) is None


@pytest.mark.parametrize(
    "names",
    [
        ["epoch9.pt", "epoch10.pt", "epoch_100.PT", "last.pt"],
        ["resnet18-9.onnx", "resnet18-10.onnx"],
        ["loss=0.9-epoch=9-step=90.ckpt", "loss=0.1-epoch=10-step=100.ckpt"],
        ["weights.09-0.85.h5", "weights.10-0.35.h5"],
        ["0.95_9.pth", "0.91_10.pth"],
    ],
)
def test_checkpoints_are_ordered_by_their_epoch(names):
    for name in (*names, "best.pt", "notes.txt", "._epoch1.pt"):
        Path(name).touch()
    ordered, left_out = list_checkpoints(Path())
    assert ([file.name for file in ordered], left_out) == (names, ["best.pt"])


@pytest.fixture(scope="module")
def training():
    """The bundled LeNet, after twelve noisier versions of itself."""
    torch.manual_seed(0)
    networks = [with_gradients(LENET).requires_grad_(False) for _ in range(13)]
    for age, network in enumerate(reversed(networks)):
        for weight in network.parameters():
            weight += 0.05 * age * weight.std() * torch.randn_like(weight)
    return networks


@pytest.fixture
def folder(training):
    Path("onnx").mkdir()
    for epoch, network in enumerate(training):
        Path(f"onnx/epoch{epoch}.onnx").write_bytes(to_onnx(network, 1, 28))
    return "onnx"


@pytest.fixture(scope="module")
def digits():
    """Some are blends of two, which the classifier gets wrong."""
    drawn = gen_testing.sample(seeds="0-7")
    images = drawn["images"].copy()
    images[::4] = images[::4] * 0.48 + images[::-4] * 0.52
    return images, drawn["classes"]


def test_ncip_follows_its_definition_in_every_form_of_checkpoint(training, folder, digits):
    np.savez("digits.npz", images=digits[0], labels=digits[1])
    found = gen_testing.rank("digits.npz", checkpoints=folder, count=4)
    spreads = [angle_spread(n[-1].weight.double().numpy()) for n in training[1:]]
    chosen = sorted(1 + n for n in select_farthest(spreads, 4))
    assert found["checkpoints"] == [f"epoch{n}.onnx" for n in chosen]
    p = np.stack(
        [training[n](torch.tensor(digits[0])[:, None] / 255).double().softmax(1) for n in chosen]
    )
    expected = scores.ncip(np.abs(p - p[-1]).sum(axis=2).mean(axis=0) / 2, p[-1])
    assert {int(r["id"]): r["score"] for r in found["ranking"]} == pytest.approx(
        dict(enumerate(expected)), abs=1e-3
    )
    assert found["metrics"]["errors"] == (p[-1].argmax(axis=1) != digits[1]).sum() > 5
    assert found["metrics"]["rauc_all"] > 0.85

    Path("dicts").mkdir()
    for epoch, network in enumerate(training):
        weights = {k: v.contiguous() for k, v in network.state_dict(prefix="module.").items()}
        if epoch % 2:
            others = {"accuracy": np.float64(0.9), "arguments": Namespace(run=Trap())}
            torch.save(others | {"state_dict": weights}, f"dicts/checkpoint_{epoch}.pth.tar")
        else:
            save_file(weights, f"dicts/epoch{epoch}.safetensors")
    blank = lenet(1, 28, 10, 0)
    again = gen_testing.rank("digits.npz", blank, checkpoints="dicts", count=4)
    assert [r["id"] for r in again["ranking"][:15]] == [r["id"] for r in found["ranking"][:15]]
    assert not torch.equal(blank[0].weight, training[-1][0].weight)


@pytest.mark.parametrize("layout", ["flat", "classes", "batches", "array"])
def test_one_model_ranks_images_as_people_keep_them(cli, digits, layout):
    for row, (image, label) in enumerate(zip(*digits, strict=True)):
        inner = {"classes": label, "batches": f"day{row % 2}"}.get(layout, "")
        Path(f"images/{inner}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).convert("RGB").save(f"images/{inner}/{'=' * (row == 0)}{row}.PNG")
    np.savez("images.npz", digits[0] / 255)
    place = "images.npz" if layout == "array" else "images"
    flags = ["--unlabelled"] * (layout == "batches")
    result = cli("rank", place, *flags, "--out", "order.csv", "--json")
    found, rows = (
        json.loads(result.stdout),
        list(csv.DictReader(Path("order.csv").read_text().splitlines())),
    )
    assert "only one model" in result.stderr and found["method"] == "deepgini"
    assert (found["metrics"] is None) == (layout != "classes")
    p = with_gradients(LENET)(torch.tensor(digits[0])[:, None] / 255).softmax(1).detach().numpy()
    assert [float(row["score"]) for row in rows] == pytest.approx(
        sorted(1 - (p**2).sum(1))[::-1], abs=1e-4
    )
    assert not any(row["id"].startswith("=") for row in rows)


def test_checkpoints_that_do_not_belong_together_are_refused(folder, digits_run, refused, training):
    def refusal(*flags):
        return refused("rank", digits_run, "--checkpoints", folder, *flags)

    assert "Leave out --classifier" in refusal("--classifier", LENET)
    Path("onnx/epoch5.onnx").write_bytes(to_onnx(lenet(1, 28, 10, 0).eval(), 1, 28))
    assert "epoch4.onnx and epoch5.onnx are not from one training" in refusal()
    Path("onnx/epoch5.onnx").write_bytes(to_onnx(lenet(1, 28, 10, 0, width=4).eval(), 1, 28))
    assert "their layers differ" in refusal()
    torch.save(training[0].state_dict(), "onnx/epoch05.pt")
    assert "do not tell which came first" in refusal()
    Path("onnx/epoch5.onnx").unlink()
    assert "--classifier file.py:attribute" in refusal()
    assert "not the classifier that" in refused("rank", digits_run, "--classifier=onnx/epoch1.onnx")
    assert "Pass --checkpoints" in refused("rank", digits_run, "--method", "ncip")
    assert "not an earlier ranking" in refused(
        "rank", digits_run, "--out", digits_run / "candidates.csv"
    )


def test_likely_mistakes_are_named(cli, refused, digits):
    np.savez("some.npz", images=digits[0][-16:], labels=digits[1][-16:])
    by_number = gen_testing.rank("some.npz", LENET)
    assert by_number.class_names == ["8", "9"] and by_number.metrics["errors"] == 2
    np.savez("some.npz", images=digits[0][-16:], labels=["a", "b"] * 8)
    assert "Name its labels with --labels" in refused("rank", "some.npz", "--classifier", LENET)
    np.savez("dim.npz", images=np.full((12, 28, 28), 2, np.uint8))
    said = cli("rank", "dim.npz").stderr
    assert "the preset mnist reads" in said and "nearly black" in said


def test_train_classifier_keeps_checkpoints_that_rank_takes(cli):
    write_idx(Path("bars"), *bars())
    cli(
        "train",
        "classifier",
        "--data=bars",
        "--epochs=8",
        "--batch=16",
        "--checkpoints=6",
        "--out=t",
    )
    files, _ = list_checkpoints(Path("t"))
    assert len(files) == 6 and files[-1].read_bytes() == Path("t/classifier.onnx").read_bytes()
    assert "NCIP over 3 checkpoints" in cli("rank", "bars", "--checkpoints=t", "--count=3").stdout


def answer(run, order, count):
    """Have two simulated validators confirm `count` images, and return those images."""
    labels, seen = {row["image"]: int(row["class"]) for row in candidates(run)}, []
    with open_annotations([run]) as annotations:
        queue = Queue(annotations, "simulated", order)
        while len(seen) < count:
            for who in "ab":
                while (item := queue.turn(who).item).repeat is not None:
                    queue.answer(who, item.blind_id, annotations.checks[item.image], 1)
                queue.answer(who, item.blind_id, labels[item.image], 1)
            seen.append(item.image)
    return seen


def test_a_ranked_run_is_reported_and_served_in_order(digits_run, folder, refused):
    assert "`gen-testing rank`" in refused("annotate", digits_run, "--order=rank", "--port=0")
    before = snapshot(digits_run)
    found = gen_testing.rank(digits_run, checkpoints=folder)
    assert (found["metrics"], found["notes"]) == (None, [])
    assert before.items() < snapshot(digits_run).items()
    assert (
        "ranked by NCIP over 12 checkpoints"
        in Path(gen_testing.report(digits_run)["page"]).read_text()
    )

    first = answer(digits_run, "rank", 5)
    assert first == [row["image"] for row in found["ranking"][:5]]
    score = {
        r["image"]: r["score"]
        for r in query(digits_run, "SELECT * FROM scores")
        if r["image"] not in first
    }
    assert answer(digits_run, "score", 3) == sorted(score, key=score.get, reverse=True)[:3]
    gen_testing.export_votes(digits_run, file="votes.csv")
    orders = [row["order"] for row in csv.DictReader(Path("votes.csv").read_text().splitlines())]
    assert sorted(orders) == ["rank"] * 10 + ["score"] * 6


def test_a_sample_served_by_priority_gives_no_estimate_until_it_is_whole(digits_run):
    with open_annotations([digits_run]) as annotations:
        prepare_judging(annotations, None, 10)
    by_lot = shutil.copytree(digits_run, "by-lot")
    answer(by_lot, "random", 6)
    assert gen_testing.report(by_lot)["basis"] == "sample"
    answer(digits_run, "score", 6)
    found = gen_testing.report(digits_run)
    assert (found["basis"], found["assisted_valid"]) == ("bound", None)
    answer(digits_run, "score", 4)
    assert gen_testing.report(digits_run)["basis"] == "sample"
