"""A hub model gets the pixels that its own processor gives, and brings its label names."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image

from gen_testing import InputError
from gen_testing.classifiers.image_processors import measure_processor
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import preprocess_pixels
from tests.support.helpers import classifier_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
PIXELS = np.random.RandomState(0).randint(64, 192, (2, 16, 16, 3), dtype=np.uint8)
SQUARE, EDGE = {"height": 32, "width": 32}, {"shortest_edge": 32}
STD = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}


def processed(processor, pixels=PIXELS):
    return processor(list(map(Image.fromarray, pixels)), return_tensors="pt")[
        "pixel_values"
    ].numpy()


def assert_same_pixels(found, wanted):
    """To within the processor's rounding to 8 bits. PIXELS span 128 grey levels."""
    assert found.shape == wanted.shape
    errors = np.abs(found - wanted).max(axis=(0, 2, 3)) / np.ptp(wanted, axis=(0, 2, 3))
    assert errors.max() < 1.5 / 100


def preprocess_with(keys, pixels=PIXELS):
    return preprocess_pixels(pixels, ClassifierOptions(**keys), np.dtype(np.float32))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {"size": SQUARE}),
        ("ViT", {"size": {"height": 24, "width": 40}, "do_rescale": False, **STD}),
        ("ViT", {"do_resize": False, "do_normalize": False}),
        ("EfficientNet", {"size": SQUARE, "include_top": True, "resample": 0, **STD}),
        ("EfficientNet", {"size": SQUARE, "include_top": True}),
        ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("ConvNext", {"size": EDGE, "crop_pct": 1.0, **STD}),
        ("CLIP", {"size": EDGE, "crop_size": SQUARE}),
        ("MobileViT", {"size": EDGE, "crop_size": SQUARE}),
        ("MobileNetV2", {"size": EDGE, "crop_size": SQUARE}),
        ("Beit", {"size": SQUARE, "crop_size": SQUARE}),
        ("PoolFormer", {"size": EDGE, "crop_size": SQUARE, "crop_pct": 1.0}),
        ("Siglip", {"size": SQUARE}),
    ],
)
def test_the_keys_give_the_processors_pixels(family, settings):
    processor = getattr(hf, f"{family}ImageProcessor")(**settings)
    keys, caveat = measure_processor(processor, 3, "m")
    assert_same_pixels(preprocess_with(keys), processed(processor))
    assert caveat is None


@pytest.mark.parametrize("family", ["ConvNext", "DeiT", "Levit", "Bit", "Perceiver"])
def test_where_the_processor_crops_the_whole_image_is_resized(family):
    processor = getattr(hf, f"{family}ImageProcessor")()
    keys, caveat = measure_processor(processor, 3, "m")
    flat = np.full_like(PIXELS, (30, 120, 240))
    np.testing.assert_allclose(preprocess_with(keys, flat), processed(processor, flat), atol=1e-4)
    assert (keys["mean"], keys["range"], caveat) == (list(processor.image_mean), (0, 1), None)


def test_a_processor_that_cannot_be_matched_is_not_passed_over():
    processor = hf.ViTImageProcessor(size=SQUARE)

    def changed(change):
        return lambda **given: {"pixel_values": change(processor(**given)["pixel_values"])}

    assert "not matched" in measure_processor(changed(lambda x: x.flip(3)), 3, "m")[1]
    for change, cause in ((torch.tanh, "scale and shift"), (lambda x: x.flatten(2), "patches")):
        with pytest.raises(InputError, match=rf"{cause}.*file\.py:function"):
            measure_processor(changed(change), 3, "m")


def test_an_efficientnet_folder_is_normalised_twice_as_by_its_processor():
    sizes = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
    config = hf.EfficientNetConfig(**sizes, image_size=32, num_labels=4)
    hf.EfficientNetForImageClassification(config).save_pretrained("m")
    assert "no preprocessor_config.json" in classifier_of("m", 4, PIXELS, resize=32).adapter.caveat
    processor = hf.EfficientNetImageProcessor(size=SQUARE, include_top=True, **STD)
    processor.save_pretrained("m")
    assert_same_pixels(classifier_of("m", 4, PIXELS).preprocess(PIXELS), processed(processor))


def save_timm(classes):
    overlay = {"input_size": (3, 32, 32), "mean": (0.1, 0.2, 0.3), "crop_pct": 1.0}
    model = timm.create_model("test_resnet", num_classes=classes, pretrained_cfg_overlay=overlay)
    timm.models._hub.save_for_hf(model, "timm", safe_serialization=True)
    return "timm"


def test_a_timm_wrapper_gets_timms_preprocessing_and_a_stored_run_keeps_its_own():
    config = json.loads(Path(save_timm(4), "config.json").read_text())
    config.pop("model_args", None)
    hf.TimmWrapperForImageClassification(hf.TimmWrapperConfig.from_dict(config)).save_pretrained(
        "m"
    )
    assert json.loads(Path("m/config.json").read_text())["model_type"] == "timm_wrapper"
    classifier = classifier_of("m", 4, PIXELS)
    wanted = processed(hf.AutoImageProcessor.from_pretrained("m"))
    assert_same_pixels(classifier.preprocess(PIXELS), wanted)

    again = classifier_of("m", 4, PIXELS, **classifier.options.model_dump())
    assert (again.options, again.adapter.caveat) == (classifier.options, None)
    stored = {"layout": "nchw", "channels": "rgb", "outputs": "logits"}  # by release 0.1.0
    old = classifier_of("m", 4, PIXELS, **stored)
    assert old.options == ClassifierOptions(**stored)
    assert "are not used" in old.adapter.caveat


def test_the_labels_of_a_timm_imagenet_model_go_by_name():
    folder = save_timm(1000)
    stated = classifier_of(
        folder, ("cat", "fish"), PIXELS, labels={"cat": "tabby", "fish": "tench"}
    )
    assert (stated.mapping[281], stated.mapping[0]) == (0, 1)
    matched = classifier_of(folder, ("goldfish", "Golf_Ball"), PIXELS)
    assert np.flatnonzero(matched.mapping >= 0).tolist() == [1, 574]
