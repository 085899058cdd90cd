import csv
import os
from collections import namedtuple
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

import gen_testing
from gen_testing.data.collection import ImageCollection
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import DEFAULT_TEXT_MODEL, RefereeOptions
from gen_testing.referees.storing import restore_referee, store_referee
from gen_testing.referees.text_referee import Labelled, fit_text_referee, write_texts
from gen_testing.referees.trust import Check, judge_trust
from gen_testing.stats.field_accuracy import refereed_interval
from gen_testing.stats.proportions import clustered_interval
from tests.support import field

CPU = torch.device("cpu")
Judged = namedtuple("Judged", "label referee_class referee_probability")


@pytest.fixture
def options(text_referee):
    return RefereeOptions(file=text_referee)


@pytest.fixture
def model(options):
    return ImageTextModel(options.model, CPU)


def draw(count=20, ground=None):
    rng = np.random.RandomState(5)
    labels = np.arange(3).repeat(count)
    names = [field.NAMES[label] for label in labels]
    return np.stack([field.draw(n, ground or field.USUAL_GROUND[n], rng) for n in names]), labels


def fit(model, names):
    pixels, labels = draw()
    labelled = Labelled(model.embed(pixels), labels, np.arange(len(labels)))
    return fit_text_referee(model, names, write_texts(names, RefereeOptions()), labelled)


def test_the_names_are_used_where_they_do_as_well_as_a_head_and_hold_on_a_new_ground(model):
    referee = fit(model, field.NAMES)
    assert referee.spec.check.method == "names"
    pixels, labels = draw(ground="snow")
    assert (referee.judge(model.embed(pixels)).classes == labels).all()


@pytest.mark.parametrize("names", [("a1", "b2", "c3"), ("plum", "cherry", "lemon")])
def test_a_head_replaces_names_that_say_nothing_or_mislead_and_doubts_a_new_ground(
    model, options, names
):
    referee = fit(model, names)
    assert (referee.spec.check.method, referee.spec.check.accuracy) == ("head", 1)
    strange = model.embed(draw(ground="snow")[0])
    assert referee.judge(strange).probabilities.mean() < 0.6
    restored = restore_referee(store_referee(referee), options, CPU)
    assert restored.sha256 == referee.sha256
    np.testing.assert_array_equal(restored.judge(strange), referee.judge(strange))


def test_copies_of_a_photo_do_not_help_the_head_to_pass_its_check(model):
    rng = np.random.RandomState(0)
    features = rng.randn(40, model.width).astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    units = np.arange(40).repeat(5)
    labelled = Labelled(features[units], rng.randint(2, size=40)[units], units)
    check = fit_text_referee(model, "ab", ["cherry", "plum"], labelled).spec.check
    assert check.accuracies["head"] < 0.7
    assert check.independent == 40


def test_texts_are_made_of_readable_names_and_of_descriptions():
    options = RefereeOptions(descriptions={"Not OK": "a cracked tile."})
    assert write_texts(["n02123045", "fire_truck", "not_ok"], options) == (
        "a photo of a tabby.",
        "a photo of a fire truck.",
        "a photo of a cracked tile.",
    )


def test_features_are_those_of_the_models_own_pipeline_and_are_cached(model, options):
    photo = np.array(Image.fromarray(draw(1)[0][0]).resize((70, 50)))
    processor = transformers.AutoImageProcessor.from_pretrained(options.model)
    own = transformers.AutoModel.from_pretrained(options.model)
    wanted = own.get_image_features(**processor(images=[photo], return_tensors="pt")).pooler_output
    photos = ImageCollection.from_pixels("one", photo[None])
    features = model.embed_whole(photos)
    assert torch.cosine_similarity(wanted, torch.tensor(features)) > 0.999
    model.model = None
    np.testing.assert_array_equal(model.embed_whole(photos), features)


def test_its_margins_can_guide_a_search(model):
    pixels, labels = draw(4)
    images = (torch.tensor(pixels).permute(0, 3, 1, 2) / 255).requires_grad_()
    (margins,) = fit(model, field.NAMES).margins(images, torch.tensor(labels))["sure"]
    assert (margins > 0).all()
    (gradients,) = torch.autograd.grad(margins.sum(), images)
    assert (gradients.abs().sum(dim=(1, 2, 3)) > 0).all()


def test_score_and_scan_and_generate_take_it(text_referee, cli):
    pixels, labels = draw(2)
    names = [field.NAMES[label] for label in labels]
    assert (gen_testing.score(pixels, names, referee=text_referee) > 0.9).all()
    assert (gen_testing.score(pixels, names[::-1], referee=text_referee)[:2] < 0.1).all()
    cli("referee", "score", field.write_labelled(count=8), "--referee", text_referee)
    with Path("scores.csv").open() as file:
        assert min(float(row["score"]) for row in csv.DictReader(file)) > 0.9

    flags = ["--classifier", "tests.support.field:by_ground", "--data", "photos", *field.FLAGS]
    cli("scan", *flags, "--referee", text_referee, "--conditions", "dim,warm", "--out", "scan")
    assert "by the names" in gen_testing.open_run("scan").models["referee"]["name"]

    config = {"base": "mnist", "referee": {"descriptions": {"1": "a cherry"}}}
    for seeds in ("0", "0-1"):
        gen_testing.generate("run", config=config, referee=text_referee, classes=1, seeds=seeds)
    run = gen_testing.open_run("run")
    assert "by the names" in run.models["referee"]["name"]
    assert "guided" not in run.settings.search.probes and run.settings.stress.images == 0


def test_siglip_names_real_photos(hub, monkeypatch):
    is_cached = huggingface_hub.try_to_load_from_cache(DEFAULT_TEXT_MODEL, "model.safetensors")
    if not is_cached and os.environ.get("CI") != "true":
        pytest.skip(f"{DEFAULT_TEXT_MODEL} is not cached")
    hub(DEFAULT_TEXT_MODEL, "config.json")
    monkeypatch.delenv("GEN_TESTING_OFFLINE")
    photos = [data.astronaut(), data.chelsea(), data.coffee()]
    pixels = np.stack([Image.fromarray(photo).resize((200, 200)) for photo in photos])
    scores = gen_testing.score(pixels, ["astronaut", "cat", "cup of coffee"], referee="text")
    assert (scores > 0.95).all()


def check_of(accuracy, photos=200, classes=(0, 1), method="names"):
    accuracies = {method: accuracy}
    return Check(
        method=method, photos=photos, independent=photos, accuracies=accuracies, classes=classes
    )


@pytest.mark.parametrize(
    ("check", "probability", "reason"),
    [
        (check_of(0.98), 0.97, None),
        (check_of(0.98), 0.92, None),
        (check_of(0.98, method="head"), 0.97, None),
        (check_of(0.98, method="head"), 0.92, "unsure of many"),
        (None, 0.99, "was not checked"),
        (check_of(0.85), 0.99, "only 85%"),
        (check_of(0.98), 0.8, "unsure of many"),
        (check_of(1, photos=20), 0.99, "only 20 labelled photos"),
        (check_of(1, classes=(0,)), 0.99, "unsure of many"),
    ],
)
def test_the_rule_of_trust(check, probability, reason):
    trust = judge_trust(check, [Judged(None, label, probability) for label in (0, 1)])
    assert trust.is_trusted if reason is None else reason in trust.reason


@pytest.mark.parametrize("errs_toward_classifier", [True, False])
def test_the_interval_covers_the_truth_wherever_the_referee_errs(errs_toward_classifier):
    """Its errors all push one way, its probabilities hide them, and photos come in bursts."""
    rng = np.random.RandomState(0)
    covered = plainly_covered = told = 0
    for _ in range(200):
        units = np.arange(1500).repeat(rng.randint(1, 4, 1500))
        draws = rng.rand(1500)[units]
        agrees = draws < (0.75 if errs_toward_classifier else 0.65)  # the truth is 0.7
        trust = judge_trust(check_of(rng.binomial(200, 0.95) / 200), [Judged(None, 0, 1.0)])
        if trust.is_trusted:
            low, high = refereed_interval(agrees[None], units, *trust[1:])
            covered += low <= 0.7 <= high
            low, high = clustered_interval(agrees, units)
            plainly_covered += low <= 0.7 <= high
            told += 1
    assert covered >= 0.95 * told > 150
    assert plainly_covered < 0.2 * told


@given(st.lists(st.booleans(), min_size=1), st.floats(0, 0.2), st.floats(0, 0.2))
def test_the_interval_holds_that_of_true_labels(agrees, error, margin):
    agrees = np.array(agrees)
    units = np.arange(len(agrees))
    low, high = refereed_interval(agrees[None], units, error, error + margin)
    plain_low, plain_high = clustered_interval(agrees, units)
    assert 0 <= low <= plain_low + 1e-9 and plain_high - 1e-9 <= high <= 1
