"""An image-text model, such as SigLIP or CLIP, which puts photos and sentences in one space."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from cuda_ops.threads import parallel_map
from gen_testing.classifiers.exporters import read_json
from gen_testing.classifiers.image_processors import load_processor, measure_processor
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.preprocessing import preprocess
from gen_testing.data.collection import ImageCollection
from gen_testing.errors import InputError, one_line
from gen_testing.referees.feature_cache import read_or_compute
from gen_testing.referees.features import (
    Extractor,
    Features,
    MissingFeaturesError,
    choose_dtype,
    describe_arithmetic,
)
from gen_testing.referees.options import DEFAULT_TEXT_MODEL
from gen_testing.utils.device import full_precision
from gen_testing.utils.hub_downloads import PINNED, Repository, download_from_hub
from gen_testing.utils.model_files import sha256_of
from gen_testing.utils.paths import is_file
from gen_testing.utils.progress import set_activity

_DEFAULT_SIZE = "813 MB"
_WEIGHTS = "model.safetensors"
_PROCESSOR = "preprocessor_config.json"
_FILES = (_PROCESSOR, "tokenizer.json", "tokenizer_config.json", _WEIGHTS)
_IMAGE_BATCH = 8
_TEXT_BATCH = 16
_OF_THE_KIND = f"Name a model such as {DEFAULT_TEXT_MODEL}, or a folder that holds one."


class ImageTextModel(Extractor):
    """It runs in bfloat16 where the device has instructions for that.

    Attributes:
        frame: What a photo is brought to, as the model's own processor does it.
        scale: Turns a cosine into a logit.
    """

    def __init__(self, name: str, device: torch.device) -> None:
        """`name` is OWNER/NAME on Hugging Face, or the absolute path of a folder."""
        import transformers

        folder = _locate(name)
        self.dtype = choose_dtype(device)
        with _loading(name):
            local = {"trust_remote_code": False, "local_files_only": True}
            model = transformers.AutoModel.from_pretrained(
                folder, dtype=self.dtype, use_safetensors=True, **local
            )
            self._tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder, **local)
            self._length = model.config.text_config.max_position_embeddings
            self.scale = float(model.logit_scale.detach().float().exp())
            processor = load_processor(folder, read_json(folder / _PROCESSOR), name)
        self._options = ClassifierOptions(**measure_processor(processor, 3, name))
        if self._options.resize is None:
            raise InputError(
                f"{name} takes images of any size, which is not supported. {_OF_THE_KIND}"
            )
        self.model = model.eval().requires_grad_(False).to(device)
        self.name = Path(name).name if Path(name).is_absolute() else name
        self.frame = self._options.frame(self._options.resize, 3)
        self.sha256 = sha256_of(folder / _WEIGHTS)
        fed = hashlib.sha256(self._options.model_dump_json().encode()).hexdigest()
        self.cache_name = f"{self.sha256[:16]}-{fed[:8]}-{describe_arithmetic(device, self.dtype)}"
        self.width = self._encode_texts(["a photo."]).shape[1]

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad:  # each part is computed again, in place of being kept
            parts = images.split(_IMAGE_BATCH)
            return torch.cat([checkpoint(self._encode, p, use_reentrant=False) for p in parts])
        # On a CPU, one image for each thread is fastest, and gives the same in any batch.
        if self.model.device.type == "cpu":
            return torch.cat(parallel_map(self._encode, images.split(1)))
        return torch.cat(list(map(self._encode, images.split(_IMAGE_BATCH))))

    def _encode(self, images: Tensor) -> Tensor:
        batch = preprocess(images.to(self.model.device) * 255, self._options)
        with full_precision():
            output = self.model.get_image_features(pixel_values=batch.to(self.model.dtype))
        return _normalize(output).to(images.device)

    def embed_whole(self, images: ImageCollection) -> Features:
        """Return the features of readable images, each in the model's own frame."""
        parts = []
        for start in range(0, len(images), _IMAGE_BATCH):
            set_activity(f"the referee has read {start:,}/{len(images):,} images")
            chunk = images.with_items(images.items[start : start + _IMAGE_BATCH])
            parts.append(self.embed_cached(np.stack([p for _, p in chunk.read(self.frame)])))
        return np.concatenate(parts)

    def embed_texts(self, texts: Sequence[str]) -> Features:
        """Return a unit vector for each text."""
        keys = ["t" + hashlib.sha256(text.encode()).hexdigest()[:23] for text in texts]
        return read_or_compute(
            self.cache_name,
            self.width,
            keys,
            lambda rows: self._encode_texts([texts[n] for n in rows]),
        )

    @torch.inference_mode()
    def _encode_texts(self, texts: Sequence[str]) -> Features:
        parts = []
        for start in range(0, len(texts), _TEXT_BATCH):
            # SigLIP has learnt from texts that are padded to its full length.
            tokens = self._tokenizer(
                list(texts[start : start + _TEXT_BATCH]),
                padding="max_length",
                max_length=self._length,
                truncation=True,
                return_tensors="pt",
            )
            with full_precision():
                ids = tokens["input_ids"].to(self.model.device)
                parts.append(_normalize(self.model.get_text_features(input_ids=ids)).cpu())
        return np.asarray(torch.cat(parts))


def _normalize(output: Any) -> Tensor:
    return functional.normalize(output.pooler_output.float(), dim=1)


def _locate(name: str) -> Path:
    """Return the model's folder, after downloading what the cache lacks."""
    if name == DEFAULT_TEXT_MODEL:
        files = [download_from_hub(name, "config.json")]
        for file in _FILES:
            files.append(files[-1] and download_from_hub(name, file))
        if files[-1] is None:
            raise MissingFeaturesError(
                f"The text referee's model, {name} ({_DEFAULT_SIZE}), is not in the Hugging Face "
                f"cache and cannot be downloaded. Go online, or copy it there with `hf download "
                f"{name} --revision {PINNED[name].commit}`."
            )
        return files[-1].parent
    if Path(name).is_absolute():
        missing = [file for file in ("config.json", *_FILES) if not is_file(Path(name, file))]
        if missing:
            raise InputError(f"{name} has no {missing[0]}. {_OF_THE_KIND}")
        _check_kind(Path(name, "config.json"), name)
        return Path(name)
    repository = Repository(name)
    _check_kind(repository.download("config.json"), name)
    return [repository.download(file) for file in _FILES][-1].parent


def _check_kind(config_file: Path, name: str) -> None:
    if not {"text_config", "vision_config"} <= read_json(config_file).keys():
        raise InputError(f"{name} is no model of images and texts. {_OF_THE_KIND}")


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence Transformers' remarks on the model's config, and turn its errors into ours."""
    import transformers

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # transformers and safetensors share no base class
        raise InputError(
            f"The text referee's model, {name}, cannot be loaded ({one_line(error)}). Download it "
            f"again. {_OF_THE_KIND}"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
