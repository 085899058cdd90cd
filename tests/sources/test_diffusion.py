import json
import os
import shutil
from pathlib import Path

import diffusers
import huggingface_hub
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gen_testing
from gen_testing.config.files import read_config
from gen_testing.errors import InputError
from gen_testing.referees.options import DEFAULT_TEXT_MODEL
from gen_testing.sources.diffusion import pipeline as loading
from gen_testing.sources.diffusion.options import DiffusionOptions
from gen_testing.sources.diffusion.sampler import Sampler
from gen_testing.sources.diffusion.source import DiffusionSource, _split_into_bands
from gen_testing.sources.recipe import Mix, Recipe, Seed
from gen_testing.sources.specs import resolve_generator_spec
from tests.conftest import needs_gpu
from tests.support import discs
from tests.support.helpers import saved_images

CPU = torch.device("cpu")
RECIPES = [Recipe(Seed(0, number), family="diffusion") for number in range(5)]


@pytest.fixture
def folder(diffusion_config):
    return shutil.copytree(diffusion_config.with_name("discs"), Path("discs").absolute())


def open_source(folder, device=CPU):
    pipeline = loading.load_pipeline(str(folder), device)
    return DiffusionSource(pipeline, DiffusionOptions(), discs.NAMES)


def edit(file, **keys):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | keys))


def gap(a, b):
    return np.abs(a.astype(int) - b).max()


def test_the_sampler_is_the_librarys_solver(folder, monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda _: False)
    pipeline = loading.load_pipeline(str(folder), CPU)
    sampler = Sampler(pipeline, DiffusionOptions(), varies=False)
    noise = torch.randn(3, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    theirs = diffusers.DDPMPipeline.from_pretrained(folder)
    solver = diffusers.DPMSolverMultistepScheduler.from_config(
        theirs.scheduler.config, thresholding=True, sample_max_value=1
    )
    solver.set_timesteps(timesteps=sampler.timesteps)
    images = noise
    with torch.no_grad():
        for timestep in solver.timesteps:
            images = solver.step(theirs.unet(images, timestep).sample, timestep, images).prev_sample
    torch.testing.assert_close(sampler.denoise(noise).images, images, atol=2e-3, rtol=0)


def test_a_recipe_decides_the_image_whatever_was_drawn_before(folder, monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda _: False)
    donors = np.full((1, 16, 16, 3), 255, np.uint8)
    source = open_source(folder).with_donors(donors, [1])
    plain = source.render(RECIPES)
    moves = torch.randn(5, *source.move_shape, generator=torch.Generator().manual_seed(0)) / 10
    steered = source.steer(RECIPES, lambda step, clean: moves)
    mixed = [recipe._replace(mix=Mix(Seed(1, 7), (0,), 0.5)) for recipe in RECIPES]
    recipes = [*steered, *mixed, *(recipe.replace(psi=0.8) for recipe in RECIPES)]
    images = source.render(recipes)

    assert all(gap(image, plain[row % 5]) > 5 for row, image in enumerate(images))
    assert images[5:10].mean() > plain.mean() + 5  # toward the white donor
    for recipe, image in zip(recipes[::2], images[::2], strict=True):
        fresh = open_source(folder).with_donors(donors, [1])
        assert gap(fresh.render([Recipe.from_json(recipe.to_json())])[0], image) <= 1
    unmoved = [r._replace(offset=r.offset._replace(share=0)) for r in steered]
    unmixed = [r._replace(mix=r.mix._replace(weight=0)) for r in mixed]
    assert gap(source.render(unmoved), plain) <= 1
    assert gap(source.render(unmixed), plain) <= 1


@given(st.integers(8, 70), st.sampled_from([1, 3]))
def test_the_bands_add_up_to_the_image(side, channels):
    image = torch.randn(channels, side, side, generator=torch.Generator().manual_seed(side))
    torch.testing.assert_close(_split_into_bands(image).sum(dim=0), image)


@pytest.mark.parametrize("schedule", ["linear", "squaredcos_cap_v2"])
def test_every_schedule_and_number_of_steps_ends_in_a_clean_image(folder, schedule):
    edit(folder / "scheduler/scheduler_config.json", beta_schedule=schedule)
    pipeline = loading.load_pipeline(str(folder), CPU)
    alphas = diffusers.DDPMScheduler(beta_schedule=schedule).alphas_cumprod
    for steps in (4, 5, 8, 33, 100):
        for varies in (False, True):
            sampler = Sampler(pipeline, DiffusionOptions(steps=steps), varies=varies)
            assert sampler.moves >= 1
            assert alphas[sampler.timesteps[0]] == pytest.approx(0.65 if varies else 0, abs=0.02)
            assert alphas[sampler.timesteps[-1]] > 0.9


@pytest.mark.parametrize(
    ("file", "keys", "named"),
    [
        ("model_index.json", {"_class_name": "StableDiffusionPipeline"}, "StableDiffusionPipeline"),
        ("model_index.json", {"_class_name": ["mine", "Pipeline"]}, "mine"),
        ("model_index.json", {"unet": ["my_unet", "Net"]}, "my_unet"),
        ("scheduler/scheduler_config.json", {"prediction_type": "v_prediction"}, "v_prediction"),
        ("scheduler/scheduler_config.json", {"beta_schedule": "sigmoid"}, "sigmoid"),
        ("scheduler/scheduler_config.json", {"num_train_timesteps": 10**12}, "timesteps"),
        ("unet/config.json", {"num_class_embeds": 10}, "class-conditional"),
        ("unet/config.json", {"in_channels": 4, "out_channels": 4}, "4 channels"),
        ("unet/config.json", {"sample_size": 4096}, "sample_size 4096"),
        ("unet/config.json", {"block_out_channels": [16384, 16384]}, "too small"),
        ("unet/config.json", {"layers_per_block": 10**9}, "layers_per_block"),
        ("unet/config.json", {"block_out_channels": [8, 8]}, "cannot be loaded"),
        ("unet/config.json", {"add_attention": False, "layers_per_block": 0}, "discs"),
    ],
)
def test_another_kind_of_pipeline_is_refused_by_name(folder, file, keys, named):
    edit(folder / file, **keys)
    with pytest.raises(InputError, match=named):
        open_source(folder)


def test_weights_that_lack_a_tensor_are_not_filled_in_at_random(folder):
    from safetensors.torch import load_file, save_file

    file = folder / "unet/diffusion_pytorch_model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    del tensors["conv_in.bias"]
    save_file(tensors, file)
    with pytest.raises(InputError, match=r"conv_in\.bias"):
        open_source(folder)


def test_pickled_weights_are_not_loaded():
    pipeline = diffusers.DDIMPipeline(discs.make_unet(), diffusers.DDIMScheduler())
    pipeline.save_pretrained("pickled", safe_serialization=False)
    with pytest.raises(InputError, match="can run code"):
        open_source("pickled")
    pipeline.save_pretrained("safe")
    assert open_source("safe").render(RECIPES).shape == (5, 16, 16, 3)


def test_a_hub_pipeline_with_subfolders_is_read_from_one_commit(folder):
    cached = Path("hub/models--owner--discs")
    shutil.copytree(folder, cached / "snapshots" / ("a" * 40))
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("a" * 40)
    assert open_source("hf:owner/discs").sha256 == open_source(folder).sha256


def test_the_extra_is_named_where_it_is_missing(folder, monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"\[diffusion\]"):
        open_source(folder)


def test_the_names_of_a_pipeline(folder):
    for name in ("hf:a/b", "HF:a/b/", "https://huggingface.co/a/b"):
        assert resolve_generator_spec(name) == "hf:a/b"
    assert resolve_generator_spec("hf:discs") == resolve_generator_spec("discs") == str(folder)
    file = "https://huggingface.co/a/b/resolve/main/network.pkl"
    assert resolve_generator_spec(file) == file


@needs_gpu
def test_a_gpu_draws_what_the_cpu_does(folder, monkeypatch):
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda _: False)
    on_gpu = open_source(folder, torch.device("cuda")).render(RECIPES)
    assert gap(on_gpu, open_source(folder).render(RECIPES)) <= 1


def test_the_preset_finds_faults_with_the_real_models(hub, monkeypatch):
    spec = read_config("cifar10-diffusion")["generator"]["file"]
    name, _, commit = spec.removeprefix("hf:").partition("@")
    cached = (
        huggingface_hub.try_to_load_from_cache(name, loading._WEIGHTS, revision=commit),
        huggingface_hub.try_to_load_from_cache(DEFAULT_TEXT_MODEL, "model.safetensors"),
    )
    if not all(cached) and os.environ.get("CI") != "true":
        pytest.skip(f"{name} or {DEFAULT_TEXT_MODEL} is not cached")
    hub(name, "model_index.json")
    monkeypatch.delenv("GEN_TESTING_OFFLINE")
    examples = [4_000_000_000 + number for number in (17, 327, 346, 268, 299, 332)]
    config = {"base": "cifar10-diffusion", "diffusion": {"examples": examples}}
    run = gen_testing.open_run(
        gen_testing.generate(
            "run",
            config=config,
            classes="bird,ship",
            seeds=[4_000_000_031, 4_000_000_123, 4_000_000_306],
        )
    )
    assert {"generator", "classifier", "referee", "guide"} == set(run.models)
    assert len(run) >= 1
    assert all(candidate.score >= 0.8 and candidate.stability >= 0.5 for candidate in run)
    assert np.abs(gen_testing.rerender("run").images - saved_images("run").astype(int)).mean() < 1


def test_large_images_are_drawn_in_batches_of_any_size(folder, monkeypatch):
    monkeypatch.setattr("gen_testing.sources.diffusion.sampler._SLICE_PIXELS", 1)
    for count in (1, 2, 3, 5):
        assert len(open_source(folder).render(RECIPES[:count])) == count
