"""The conditions, and the transform made of them."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data
from torchvision.transforms import v2

from gen_testing import InputError, RandomConditions
from gen_testing.sources.condition_choice import normalize_entries, read_caps
from gen_testing.sources.conditions import CONDITIONS, measure_light, transfer_light

PHOTO = Image.fromarray(data.chelsea()).resize((336, 224))
GREY = Image.new("RGB", (224, 224), (118,) * 3)  # 18% of the light


def apply(name, image, severity, seed=0):
    changed = CONDITIONS[name].apply(image, severity, np.random.default_rng(seed))
    return np.asarray(changed).astype(float)


@given(
    st.sampled_from(list(CONDITIONS)),
    st.tuples(st.integers(2, 70), st.integers(2, 70)),
    st.sampled_from(["L", "RGB"]),
    st.floats(1e-4, 1),
    st.integers(0, 99),
)
def test_any_image_keeps_its_shape_and_a_seed_decides_the_result(name, size, mode, severity, seed):
    image = PHOTO.resize(size).convert("RGB" if CONDITIONS[name].needs_colour else mode)
    changed = apply(name, image, severity, seed)
    assert changed.shape == np.shape(image)
    assert np.array_equal(changed, apply(name, image, severity, seed))


@pytest.mark.parametrize("name", sorted(CONDITIONS.keys() - {"mirror"}))
def test_the_change_grows_from_nearly_nothing_with_the_severity(name):
    changes = [np.abs(apply(name, PHOTO, s) - PHOTO).mean() for s in (0.001, 0.3, 0.6, 1)]
    assert changes == sorted(set(changes))
    assert changes[0] < 2 < changes[-1]


@pytest.mark.parametrize("name", ["tilt", "perspective", "closeup", "motion", "defocus"])
@pytest.mark.parametrize("size", [(224, 224), (300, 100), (100, 300)])
def test_no_border_is_invented(name, size):
    for seed in range(8):
        assert np.abs(apply(name, GREY.resize(size), 1, seed) - 118).max() <= 1


def test_severities_are_in_their_stated_units():
    def light(level):
        return ((level / 255 + 0.055) / 1.055) ** 2.4

    for name, stops in (("dim", -3), ("bright", 2)):
        assert np.log2(light(apply(name, GREY, 1).mean()) / light(118)) == pytest.approx(
            stops, 0.02
        )
    assert apply("noise", GREY, 1).std() == pytest.approx(22, rel=0.05)
    assert (
        np.abs(apply("cover", Image.new("L", (224, 224), 255), 1) - 255) > 90
    ).mean() == pytest.approx(0.2, abs=0.03)

    line = Image.new("L", (224, 224))
    line.paste(255, (0, 111, 224, 113))
    rows = apply("tilt", line, 1).argmax(axis=0)
    assert abs(np.degrees(np.arctan(np.polyfit(range(224), rows, 1)[0]))) == pytest.approx(15, 0.02)
    profile = apply("defocus", line, 1)[:, 100]
    spread = np.average((np.arange(224) - 111.5) ** 2, weights=profile) - 0.25
    assert np.sqrt(spread) == pytest.approx(2.5, 0.05)
    red, green, blue = apply("warm", GREY, 1)[0, 0]
    assert red > green > blue


def test_a_donor_moves_the_light_toward_its_own_within_limits():
    own = measure_light(np.asarray(PHOTO))
    darker = [0.8 * value for value in own]
    assert measure_light(np.asarray(transfer_light(PHOTO, darker, 1))) == pytest.approx(
        darker, 0.03
    )
    assert np.mean(transfer_light(PHOTO, [0, 0, 0, 0], 1)) > 0.45 * np.mean(PHOTO)


def test_the_defaults_change_no_label_and_can_be_narrowed_capped_or_added_to():
    defaults = read_caps(normalize_entries("default"))
    required = [
        "dim",
        "bright",
        "haze",
        "warm",
        "shadow",
        "tilt",
        "defocus",
        "motion",
        "noise",
        "jpeg",
    ]
    assert defaults.keys() >= set(required) and not defaults.keys() & {"mirror", "hue"}
    changed = read_caps(normalize_entries("default, Tilt=0.5; jpeg=0,mirror"))
    assert changed == {k: v for k, v in defaults.items() if k != "jpeg"} | {
        "tilt": 0.5,
        "mirror": 1,
    }
    assert normalize_entries("jpeg,dim") == normalize_entries({"dim": 1, "jpeg": 1})


def test_the_transform_treats_pictures_and_tensors_alike_and_follows_torchs_seed():
    transform, results = pickle.loads(pickle.dumps(RandomConditions(p=1))), []
    levels = v2.functional.pil_to_tensor(PHOTO)
    for image in (PHOTO, levels, levels / 255, PHOTO):
        torch.manual_seed(0)
        changed, label = v2.Compose([transform])(image, 7)
        assert (type(changed), label) == (type(image), 7)
        results.append(v2.functional.to_dtype(v2.functional.to_image(changed), scale=True))
    assert all(torch.allclose(results[0], other, atol=1e-6) for other in results)
    assert not np.array_equal(transform(PHOTO), transform(PHOTO))


def test_the_transform_keeps_to_its_probability_and_its_caps():
    torch.manual_seed(0)
    transform = RandomConditions("dim=0.33,warm", p=0.25)
    levels = np.array([np.mean(transform(GREY.convert("L"))) for _ in range(400)])
    assert (levels != 118).mean() == pytest.approx(0.25, abs=0.06)
    assert levels.min() == pytest.approx(85, abs=3)  # one stop darker


def test_the_transform_refuses_a_normalised_tensor_and_an_unknown_name():
    with pytest.raises(InputError, match="before Normalize"):
        RandomConditions()(torch.randn(3, 8, 8))
    with pytest.raises(InputError, match="8-bit"):
        RandomConditions(p=1)(Image.new("I;16", (8, 8), 20_000))
    with pytest.raises(InputError, match="Did you mean 'haze'"):
        RandomConditions("hazy")
