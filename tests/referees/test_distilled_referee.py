"""The referee that is distilled from DINOv2, and sources that a referee must accept."""

from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file

import gen_testing
from gen_testing.referees.features import MODEL
from gen_testing.referees.networks import Ensemble, RefereeSpec, load_ensemble
from gen_testing.runs.database import open_store
from gen_testing.training import teacher
from gen_testing.training.distilled_referee import _BACKBONE, _copy_backbone
from tests.suites.test_suites import MENDED


def test_the_student_starts_as_the_first_three_stages_of_a_resnet():
    torch.manual_seed(0)
    original = timm.create_model(
        "resnet18", features_only=True, out_indices=[3], zero_init_last=False
    )
    spec = RefereeSpec(class_names=("a", "b"), image_size=64, channels=3, width=64, is_resnet=True)
    student, images = Ensemble(spec).eval(), torch.rand(2, 3, 64, 64)
    _copy_backbone(student.members[0][1:-1], original.state_dict())
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = original.eval()((images - mean) / std)[0].mean(dim=(2, 3))
    found = student.fuse_batch_norm().members[0][:-1](student.prepare(images))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_the_teacher_labels_images_that_have_no_label():
    rng, kinds = np.random.default_rng(0), np.arange(300) % 3
    features = (np.eye(3)[kinds] + rng.normal(0, 0.1, (300, 3))).astype(np.float32)
    labels = np.where(
        np.arange(300) < 240, np.take([0, 1, teacher.JUNK], kinds), teacher.UNLABELLED
    )
    targets, is_real = teacher.teach(features, labels), kinds[240:] < 2
    assert ((targets.real[240:] > 0.5).numpy() == is_real).all()
    assert (targets.classes[240:].argmax(1).numpy() == kinds[240:])[is_real].all()


def test_it_trains_resumes_and_scores(cli, refused, hub):
    for name in (
        (MODEL, "config.json"),
        (MODEL, "model.safetensors"),
        (_BACKBONE, "model.safetensors"),
    ):
        hub(*name)
    samples = gen_testing.sample(seeds="0-1")
    np.savez("digits.npz", images=samples.images, classes=samples.classes)
    Path("c.toml").write_text('base = "mnist"\ntrain.distilled = { samples = 10, batch = 16 }')
    command = "train", "referee", "--kind", "distilled", "--data", "digits.npz", "--out", "out"
    assert "No generator" in refused(*command)
    cli(*command, "--config", "c.toml", "--epochs", 1)
    first = load_file("out/referee.safetensors")
    (features,) = Path("out/features").iterdir()
    written = features.stat().st_mtime_ns
    assert "Resuming" in cli(*command, "--config", "c.toml", "--epochs", 2).stderr
    assert features.stat().st_mtime_ns == written
    second = load_file("out/referee.safetensors")
    assert any(not torch.equal(first[key], second[key]) for key in first)
    assert load_ensemble(Path("out/referee.safetensors")).spec.is_resnet
    scores = gen_testing.score(samples.images, samples.classes, referee="out/referee.safetensors")
    assert 0 < scores.min() < scores.max() < 1


def test_a_source_that_the_referee_doubts_is_not_searched(refereed):
    """At ψ = 0.4, dark has turned grey for the referee, and is still dark for the classifier."""

    def count_accepted(by_referee):
        config = {"base": str(refereed), "acceptance": {"by_referee": by_referee}}
        flags = {"probes": "style-mix", "psi": 0.4, "centre": "global", "classes": 0}
        run = gen_testing.generate(str(by_referee), config=config, classifier=MENDED, **flags)
        return gen_testing.report(run, offline=True).accepted

    assert (count_accepted(False), count_accepted(True)) == (12, 0)


def test_a_quick_check_of_the_sources_leaves_out_the_shifted_copies(refereed, monkeypatch):
    def score_all_zero(self, pixels, labels):
        return np.zeros(len(pixels))

    def count_accepted(quick):
        config = {"base": str(refereed), "acceptance": {"by_referee": True, "quick": quick}}
        run = gen_testing.generate(str(quick), config=config, probes="first-flip", classes=1)
        return gen_testing.report(run, offline=True).accepted

    monkeypatch.setattr("gen_testing.referees.ensemble.EnsembleReferee.scores", score_all_zero)
    assert (count_accepted(True), count_accepted(False)) == (12, 0)


def test_a_cifar_run_keeps_the_referee_that_it_began_with(brief_preflight):
    def search(out, **flags):
        run = gen_testing.generate(out, config="cifar10", probes="first-flip", classes=3, **flags)
        with open_store(run) as store:
            return store.meta("models")["referee"]["name"], store.settings().acceptance.by_referee

    old = "cifar10-referee.safetensors"
    assert search("old", seeds=0, referee=f"bundled:{old}", screen="referee") == (old, False)
    assert search("old", seeds=1) == (old, False)
    assert search("new", seeds=0) == ("cifar10-distilled-referee.safetensors", True)
