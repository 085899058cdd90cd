"""The usual scalings of a classifier's input, by name."""

from typing import Any

from gen_testing.errors import InputError, suggest

# The keys of [classifier], with the likeliest first.
SCALINGS: dict[str, dict[str, Any]] = {
    "0-1": {"range": (0, 1)},
    "imagenet": {"range": (0, 1), "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "inception": {"range": (-1, 1)},
    "0-255": {"range": (0, 255)},
    "caffe": {"range": (0, 255), "mean": (103.939, 116.779, 123.68), "channels": "bgr"},
    "mnist": {"range": (0, 1), "mean": (0.1307,), "std": (0.3081,)},
    "cifar10": {"range": (0, 1), "mean": (0.4914, 0.4822, 0.4465), "std": (0.247, 0.2435, 0.2616)},
    "clip": {"range": (0, 1), "mean": (0.4815, 0.4578, 0.4082), "std": (0.2686, 0.2613, 0.2758)},
}


def parse_preprocessing(text: str) -> dict[str, Any]:
    """Return the keys for a scaling's name, which ",bgr" may follow."""
    name, *others = (word.strip().lower() for word in text.split(","))
    if name not in SCALINGS or others not in ([], ["bgr"]):
        raise InputError(
            f"There is no preprocessing {text!r}. {suggest(name, SCALINGS)} Add ',bgr' for that "
            "order of channels, or state --mean and --std."
        )
    # A mean of 0 and a deviation of 1 overrule those that a hub's model publishes.
    keys = {"mean": (0,), "std": (1,)} | SCALINGS[name]
    channels = {"channels": "rgb"} if len(keys["mean"]) == 3 else {}
    return channels | keys | ({"channels": "bgr"} if others else {})
