"""Synthetic field photos, a classifier that relies on their background, and a tiny CLIP for them.

A photo shows a disc, whose colour is its class, on a ground. Among the labelled photos each class
has its own ground. The CLIP is a real one, trained for a moment on sentences about such photos.
"""

from functools import cache
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

SIZE = 32
DISCS = {"cherry": (220, 20, 40), "lemon": (240, 230, 30), "plum": (130, 30, 200)}
GROUNDS = {"grass": (40, 140, 50), "sand": (190, 160, 110), "water": (30, 90, 170)}
GROUNDS |= {"snow": (240, 240, 245)}
NAMES = tuple(DISCS)
USUAL_GROUND = dict(zip(NAMES, GROUNDS, strict=False))
FLAGS = ("--preprocess", "0-1", "--size", SIZE, "--fit", "stretch")


def draw(name, ground, rng):
    """Coarse noise keeps two photos from being duplicates."""
    rows, columns = np.mgrid[:SIZE, :SIZE] - rng.uniform(12, 20, (2, 1, 1))
    is_disc = (np.hypot(rows, columns) < rng.uniform(7, 10))[..., None]
    noise = rng.normal(0, 14, (8, 8, 1)).repeat(4, axis=0).repeat(4, axis=1)
    disc = DISCS.get(name, GROUNDS[ground])  # any other name draws none
    return (np.where(is_disc, disc, GROUNDS[ground]) + noise).clip(0, 255).astype(np.uint8)


def write_labelled(folder="photos", count=20, names=NAMES):
    """`names` are what the class folders are called."""
    rng = np.random.RandomState(1)
    for name, called in zip(NAMES, names, strict=True):
        Path(folder, called).mkdir(parents=True)
        for number in range(count):
            pixels = draw(name, USUAL_GROUND[name], rng)
            Image.fromarray(pixels).save(Path(folder, called, f"{number}.png"))
    return Path(folder)


def write_field(folder="field", count=30, moved=0.6):
    """Write a flat folder, in which so many of the cherries lie on snow. The classifier errs there.

    Each file's name says what it shows, as in `cherry-snow-3.png`.
    """
    rng = np.random.RandomState(2)
    Path(folder).mkdir(parents=True)
    for name in NAMES:
        for number in range(count):
            ground = "snow" if name == "cherry" and number < moved * count else USUAL_GROUND[name]
            Image.fromarray(draw(name, ground, rng)).save(
                Path(folder, f"{name}-{ground}-{number}.png")
            )
    return Path(folder)


def true_class(file):
    return NAMES.index(Path(file).name.partition("-")[0])


def by_ground(images):
    """The classifier. It answers with the class whose usual ground is nearest to the top rows."""
    usual = torch.tensor([GROUNDS[USUAL_GROUND[name]] for name in NAMES]) / 255
    return -20 * torch.cdist(images[:, :, :2].mean(dim=(2, 3)), usual)


def by_disc(images):
    """A classifier that is always right."""
    discs = torch.tensor(list(DISCS.values())) / 255
    return -20 * torch.cdist(images[:, :, 14:18, 14:18].mean(dim=(2, 3)), discs)


def write_text_model(folder):
    model, tokenizer = _train()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    square = {"height": SIZE, "width": SIZE}
    transformers.SiglipImageProcessor(size=square).save_pretrained(folder)
    return Path(folder)


def _make_tokenizer():
    """It knows only the classes and the grounds, and drops all other words."""
    vocabulary = {word: n for n, word in enumerate(["<pad>", *DISCS, *GROUNDS, "<end>"])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<pad>"))
    known = tokenizers.Regex(rf"\b(?:{'|'.join([*DISCS, *GROUNDS])})\b")
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Split(known, "removed", invert=True)
    end = ("<end>", vocabulary["<end>"])
    inner.post_processor = tokenizers.processors.TemplateProcessing("$A <end>", None, [end])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>")


@cache
@torch.enable_grad()
def _train():
    torch.manual_seed(0)
    rng = np.random.RandomState(0)
    tokenizer = _make_tokenizer()
    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 2}
    end = len(tokenizer) - 1
    ids = {"vocab_size": end + 1, "eos_token_id": end, "bos_token_id": 0, "pad_token_id": 0}
    config = transformers.CLIPConfig(
        text_config=small | ids | {"max_position_embeddings": 4},
        vision_config=small | {"image_size": SIZE, "patch_size": 8},
        projection_dim=16,
        logit_scale_init_value=3.0,
    )
    model = transformers.CLIPModel(config)
    texts = [*DISCS, *GROUNDS, "nothing"]
    tokens = tokenizer(texts, padding="max_length", max_length=4, return_tensors="pt").input_ids
    pairs = [(name, ground) for name in (*DISCS, "nothing") for ground in GROUNDS] * 16
    pixels = torch.tensor(np.stack([draw(*pair, rng) for pair in pairs])).permute(0, 3, 1, 2)
    fits = torch.tensor([[text in pair and text != "nothing" for text in texts] for pair in pairs])
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(150):
        rows = torch.randperm(len(pairs))[:32]
        output = model(input_ids=tokens, pixel_values=pixels[rows] / 127.5 - 1)
        loss = (output.image_embeds @ output.text_embeds.T - 0.6 * fits[rows]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model.eval(), tokenizer
