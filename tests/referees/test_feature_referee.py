"""The referee on pretrained features, with the real DINOv2."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw, ImageFilter
from skimage import data

import gen_testing
from gen_testing import InputError
from gen_testing.referees import feature_cache
from gen_testing.referees.feature_referee import (
    FOLDS,
    FeatureReferee,
    assign_folds,
    fit_folds,
    fit_head,
)
from gen_testing.referees.features import MODEL, WIDTH, FeatureExtractor
from gen_testing.referees.options import FITTED_REFEREE, RefereeOptions
from gen_testing.referees.storing import restore_referee, store_referee
from gen_testing.runs.upgrades import upgrade_meta
from gen_testing.utils.hub_downloads import PINNED
from tests.support import photos
from tests.support.helpers import candidates, query


@pytest.fixture
def extractor(hub):
    for file in ("config.json", "model.safetensors"):
        hub(MODEL, file)
    return FeatureExtractor(torch.device("cpu"))


def tiles(cracked, count=16):
    """Crops of a moon's surface, with or without a thin line."""
    rng, found = np.random.RandomState(cracked), []
    for _ in range(count):
        left, top = rng.randint(400, size=2)
        tile = Image.fromarray(data.moon()).crop((left, top, left + 112, top + 112))
        if cracked:
            points = [(x, rng.randint(40, 72)) for x in (5, 40, 70, 107)]
            ImageDraw.Draw(tile).line(points, 60)
        found.append(tile)
    return found


def stack(images):
    return np.stack([np.atleast_3d(image) for image in images])


def test_no_head_learns_from_its_own_fold():
    """With random labels, a head that had seen an image would get it right."""
    rng = np.random.RandomState(0)
    features, labels = rng.randn(120, WIDTH).astype(np.float32), rng.randint(2, size=120)
    folds = np.arange(120) % FOLDS
    _, weights, accuracy = fit_folds(features, labels, folds)
    assert accuracy < 0.65
    seen = (features @ weights[0, :, :-1].T + weights[0, :, -1]).argmax(axis=1) == labels
    assert seen[folds != 0].all()


def test_a_change_is_scored_by_the_head_that_has_not_seen_its_original(extractor):
    pixels, labels = photos.crops().reshape(-1, 48, 48, 3), np.arange(3).repeat(photos.COUNT)
    head = fit_head(extractor, pixels, labels, photos.NAMES)
    poisoned = head.weights.copy()
    poisoned[np.arange(FOLDS) != assign_folds(pixels[:1])[0]] = np.nan
    referee = FeatureReferee(extractor, head._replace(weights=poisoned))
    changes = np.stack([pixels[0] // 8 * 7 + n for n in range(6)])
    assert (referee.score_changes(changes, [0] * 6, pixels[[0] * 6]) > 0.5).all()


@pytest.mark.parametrize("labelled", [True, False])
def test_it_notices_that_blur_has_erased_a_crack_and_that_dimming_has_not(extractor, labelled):
    sound, cracked = tiles(False), tiles(True)
    labels = np.arange(2).repeat(16) if labelled else None
    head = fit_head(extractor, stack(sound + cracked), labels, ("sound", "cracked"))

    def accepted(change):
        changed = stack(map(change, cracked[:8]))
        scores = FeatureReferee(extractor, head).score_changes(changed, [1] * 8, stack(cracked[:8]))
        return (scores >= 0.5).sum()

    assert accepted(lambda tile: tile.point(lambda level: 0.7 * level)) >= 7
    assert accepted(lambda tile: tile.filter(ImageFilter.GaussianBlur(4))) <= 1


def test_features_are_cached_and_a_damaged_entry_is_computed_again(extractor, monkeypatch):
    pixels = photos.crops()[0, :2]
    first = extractor.embed_cached(pixels)
    next(Path("cache/features").rglob("*.npy")).write_bytes(b"damaged")
    embedded, embed = [], extractor.embed
    monkeypatch.setattr(extractor, "embed", lambda batch: embedded.extend(batch) or embed(batch))
    assert extractor.embed_cached(pixels) == pytest.approx(first, abs=1e-5)
    assert len(embedded) == 1


def test_the_network_is_that_of_transformers_and_bfloat16_hardly_changes_it(extractor):
    images = torch.rand(1, 3, 70, 98, generator=torch.Generator().manual_seed(0))
    reference = transformers.Dinov2Model.from_pretrained(MODEL, revision=PINNED[MODEL].commit)
    with torch.no_grad():
        wanted = reference(images).last_hidden_state
    torch.testing.assert_close(extractor.model(images), wanted, atol=1e-3, rtol=0)

    pixels = photos.crops()[0, :2]
    half = FeatureExtractor(torch.device("cpu"), torch.bfloat16)
    exact = extractor.embed_cached(pixels)
    rounded = half.embed_cached(pixels)
    assert not np.array_equal(exact, rounded)  # so their caches are apart
    assert ((exact * rounded).sum(axis=1) > 0.999).all()
    shutil.rmtree("cache/features")
    assert np.array_equal(half.embed_cached(pixels[1:]), rounded[1:])


def test_a_run_that_began_in_float32_keeps_that(extractor):
    head = fit_head(extractor, photos.crops()[0, :1], None, photos.NAMES)
    stored = store_referee(FeatureReferee(extractor, head))
    del stored["allows_bfloat16"]
    stored = upgrade_meta(FITTED_REFEREE, stored)
    referee = restore_referee(stored, RefereeOptions(), torch.device("cpu"))
    assert referee.extractor.dtype == torch.float32


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    computed = []

    def read(*keys):
        def compute(rows):
            computed.extend(keys[row] for row in rows)
            return np.ones((len(rows), 1), np.float32)

        feature_cache.read_or_compute("model", 1, keys, compute)

    monkeypatch.setattr(feature_cache, "MAX_FILES", 2)
    monkeypatch.setattr(feature_cache, "_WRITES_A_PRUNING", 1)
    read("a", "b", "c")
    for age, key in enumerate("cba"):
        os.utime(f"cache/features/model/{key}.npy", (0, 100 - age))
    read("a", "d")
    read("a", "c", "d", "b")
    assert computed == [*"abcdb"]


def test_a_scan_screens_by_it_marks_label_errors_and_resumes_in_a_worker(extractor):
    folder = photos.write()
    shutil.move(folder / "cat/0.png", folder / "coffee/a cat.png")

    def blackout(image, severity, rng):
        return image.point(lambda level: 0)

    flags = {"conditions": ["dim", blackout], "quiet": True}
    gen_testing.scan(photos.Planted(), folder, out="run", limit=6, **flags)
    result = gen_testing.scan(photos.Planted(), out="run", limit=24, workers=1, **flags)
    (wrong,) = result.runs[0]["photos"]["wrong_untouched"]
    assert (wrong["file"], wrong["likely_label_error"]) == ("coffee/a cat.png", True)
    assert result.estimated_valid == result.candidates >= 18
    assert result["failed_referee"] > 0
    assert not any("blackout" in row["conditions"] for row in candidates("run"))
    assert result.runs[0]["photos"]["conditions"][0]["condition"] == "dim"
    assert query("run", "SELECT * FROM rates WHERE condition = 'blackout' AND score > 0.5") == []


def test_train_fits_it_for_a_generator(cli, extractor, monkeypatch, brief_preflight):
    samples = gen_testing.sample(seeds="0-7", psi=0.7, centre="class", quiet=True)
    np.savez("digits.npz", images=samples.images, classes=samples.classes)
    cli("train", "referee", "--kind", "features", "--data", "digits.npz", "--out", "trained")
    referee = "trained/referee.safetensors"
    new = gen_testing.sample(seeds=99, psi=0.5, centre="class", quiet=True)
    right, wrong = (
        gen_testing.score(new.images, (new.classes + n) % 10, referee=referee) for n in (0, 1)
    )
    assert (right > wrong).sum() >= 8

    config = {"base": "mnist", "probe": {"guided": {"budget": 3}}, "stress": {"images": 40}}
    run = gen_testing.generate(
        "run", config=config, referee=referee, classes=1, seeds=0, quiet=True
    )
    assert "guided" in [arm["probe"] for arm in gen_testing.report(run).arms]

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    with pytest.raises(InputError, match="dinov2-small"):
        gen_testing.score(new.images, new.classes, referee=referee)
