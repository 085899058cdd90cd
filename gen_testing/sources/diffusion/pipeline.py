"""Find, check and load a `diffusers` pipeline. Only its JSON and safetensors files are read."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from gen_testing.classifiers.exporters import read_json
from gen_testing.errors import InputError, one_line
from gen_testing.sources.diffusion.upsampling import fold_upsampling
from gen_testing.sources.specs import PIPELINE_INDEX, without_revision
from gen_testing.utils.device import has_fast_bfloat16
from gen_testing.utils.hub_downloads import Repository
from gen_testing.utils.model_files import sha256_of
from gen_testing.utils.paths import is_file
from gen_testing.utils.progress import set_activity
from gen_testing.utils.user_code import HUB

MAX_SIDE = 512
MAX_TIMESTEPS = 10_000
_MAX_LAYERS = 16
_WEIGHTS = "diffusion_pytorch_model.safetensors"
_PIPELINES = ("DDPMPipeline", "DDIMPipeline")
_SCHEDULE_KEYS = ("num_train_timesteps", "beta_start", "beta_end", "beta_schedule", "trained_betas")
_OF_THE_KIND = (
    f"Name an unconditional pixel-space pipeline, a {' or '.join(_PIPELINES)}, such as "
    "hf:google/ddpm-cifar10-32."
)


class Pipeline(NamedTuple):
    """A loaded pipeline.

    Attributes:
        schedule: The keys of its scheduler that say how much noise each timestep has.
        files: Those that it was loaded from, by their place in the pipeline's folder.
        multiply_adds: Of one step for one image.
    """

    name: str
    unet: Any
    schedule: dict[str, Any]
    image_shape: tuple[int, int, int]
    files: dict[str, Path]
    sha256: str
    multiply_adds: int


def load_pipeline(spec: str, device: torch.device) -> Pipeline:
    """`spec` is hf:OWNER/NAME or a folder. Its kind is checked before any weights are fetched."""
    if find_spec("diffusers") is None:
        raise InputError(
            "A diffusion model needs the extra `diffusion`. In the checkout, run "
            "pip install '.[diffusion]'"
        )
    name = without_revision(spec).removeprefix(HUB) if spec.startswith(HUB) else Path(spec).name
    set_activity(f"loading the diffusion model {name}")
    find = _open_files(spec)
    index = find(PIPELINE_INDEX)
    _check_kind(read_json(index), name)
    # Early pipelines keep all their files in one folder.
    scheduler = find("scheduler_config.json", "scheduler/scheduler_config.json")
    schedule = _read_schedule(read_json(scheduler), name)
    config = find("config.json" if scheduler.parent == index.parent else "unet/config.json")
    with _loading(name):
        from diffusers import UNet2DModel

        stated = read_json(config)
        blocks = len(stated.get("down_block_types", ()))
        if max(stated.get("layers_per_block", 0), blocks) > _MAX_LAYERS:
            raise _refuse(name, f"has over {_MAX_LAYERS} blocks or layers_per_block")
        outline = _build_outline(json.dumps(stated))
        image_shape = _read_image_shape(outline.config, name)
        weights = find(config.with_name(_WEIGHTS).relative_to(index.parent).as_posix())
        if 2 * outline.num_parameters() > weights.stat().st_size:
            raise ValueError(f"{_WEIGHTS} is too small for the network of config.json")
        unet, mismatches = UNet2DModel.from_pretrained(
            config.parent,
            torch_dtype=torch.float32,
            use_safetensors=True,
            local_files_only=True,
            low_cpu_mem_usage=False,
            output_loading_info=True,
        )
        unmatched = [*mismatches["missing_keys"], *mismatches["unexpected_keys"]]
        if unmatched:  # diffusers would leave a missing tensor at random values
            raise ValueError(f"{_WEIGHTS} and config.json disagree on {unmatched[0]}")
        multiply_adds = _count_multiply_adds(outline, image_shape)
        fold_upsampling(unet)
        # On a GPU, bfloat16 would make an image depend on the size of its batch.
        is_half = device.type == "cpu" and has_fast_bfloat16(device)
        unet.to(device, torch.bfloat16 if is_half else torch.float32)
    unet.eval().requires_grad_(False).to(memory_format=torch.channels_last)
    described = sha256_of(weights) + json.dumps(schedule, sort_keys=True)
    files = {
        file.relative_to(index.parent).as_posix(): file
        for file in (index, scheduler, config, weights)
    }
    sha256 = hashlib.sha256(described.encode()).hexdigest()
    return Pipeline(name, unet, schedule, image_shape, files, sha256, multiply_adds)


def _open_files(spec: str) -> Callable[..., Path]:
    """Return a function that gives the first of some files that the pipeline has."""
    if spec.startswith(HUB):
        return Repository(spec.removeprefix(HUB)).download

    def find(*alternatives: str) -> Path:
        for file in alternatives:
            if is_file(Path(spec, file)):
                return Path(spec, file)
        advice = _OF_THE_KIND
        if alternatives[-1].endswith(_WEIGHTS):
            advice = "A .bin file can run code, so save the pipeline again with `save_pretrained`."
        elif alternatives[-1] == PIPELINE_INDEX:
            advice = "Name a folder that `save_pretrained` wrote, or a StyleGAN checkpoint's file."
        raise InputError(f"The folder {spec} has no {alternatives[-1]}. {advice}")

    return find


def _check_kind(index: dict[str, Any], name: str) -> None:
    kind = index.get("_class_name")
    if kind not in _PIPELINES:
        raise _refuse(name, f"is a {kind or 'pipeline of no stated kind'}")
    if index.get("unet") != ["diffusers", "UNet2DModel"]:
        raise _refuse(name, f"has the network {index.get('unet')}, and not a UNet2DModel")


def _read_schedule(config: dict[str, Any], name: str) -> dict[str, Any]:
    prediction = config.get("prediction_type", "epsilon")
    if prediction != "epsilon":
        raise _refuse(name, f"has the prediction_type {prediction}, and not epsilon")
    if config.get("rescale_betas_zero_snr"):
        raise _refuse(name, "has a schedule with rescale_betas_zero_snr")
    schedule = {key: config[key] for key in _SCHEDULE_KEYS if config.get(key) is not None}
    if schedule.get("num_train_timesteps") not in range(100, MAX_TIMESTEPS + 1):
        raise _refuse(name, f"does not state a num_train_timesteps of 100 to {MAX_TIMESTEPS:,}")
    with _loading(name):
        from diffusers import DPMSolverMultistepScheduler

        DPMSolverMultistepScheduler(**schedule)
    return schedule


def _read_image_shape(config: Any, name: str) -> tuple[int, int, int]:
    if config.num_class_embeds or config.class_embed_type:
        raise _refuse(name, "is class-conditional")
    if config.in_channels not in (1, 3) or config.out_channels != config.in_channels:
        raise _refuse(name, f"takes {config.in_channels} channels and gives {config.out_channels}")
    size = config.sample_size
    height, width = size if isinstance(size, list | tuple) else (size, size)
    if height != width or height not in range(8, MAX_SIDE + 1):
        raise _refuse(name, f"has the sample_size {size}, which is no square of 8 to {MAX_SIDE}")
    return height, width, config.in_channels


@cache
def _build_outline(config: str) -> Any:
    """Return the network of a config's JSON text, with no memory for its weights."""
    from diffusers import UNet2DModel

    with torch.device("meta"):
        return UNet2DModel.from_config(json.loads(config))


@cache  # it takes longer than to load a small model
def _count_multiply_adds(outline: Any, image_shape: tuple[int, int, int]) -> int:
    height, width, channels = image_shape
    with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        outline(torch.zeros(1, channels, height, width), 0)
    return int(counter.get_total_flops() // 2)


def _refuse(name: str, cause: str) -> InputError:
    return InputError(f"{name} {cause}. That is not supported. {_OF_THE_KIND}")


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence the library's remarks on the model's config, and turn its errors into ours."""
    from diffusers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # diffusers and safetensors share no base class
        raise InputError(
            f"The diffusion model {name} cannot be loaded ({one_line(error)}). Download or save "
            "it again."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
