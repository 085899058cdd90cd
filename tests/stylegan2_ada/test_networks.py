import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.baseline import synthesise
from stylegan2_ada import (
    Discriminator,
    Generator,
    load_discriminator,
    load_generator,
    save_generator,
)
from stylegan2_ada.inference import InferenceGenerator
from tests.support import nvidia_pickles

REFERENCES = [
    "ada_rgb32_conditional",
    "ada_rgb64_unconditional_resnet",
    "mnist_trained",
    "sg3repo_gray32_conditional",
]


def reference_inputs(g, arrays):
    z = np.stack([np.random.RandomState(seed).randn(g.z_dim) for seed in arrays["seeds"]])
    return torch.from_numpy(z), torch.eye(g.c_dim)[arrays["classes"]] if g.c_dim else None


@pytest.mark.parametrize("kernels", ["auto", "pytorch"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name", REFERENCES)
def test_every_reference_array_matches(shared, monkeypatch, name, mode, kernels):
    monkeypatch.setenv("GEN_TESTING_KERNELS", kernels)
    path, arrays = shared / f"reference/{name}.pkl", np.load(shared / f"reference/{name}.npz")
    g = load_generator(path)
    z, c = reference_inputs(g, arrays)
    with mode():
        ws = g.mapping(z, c)
        mixed = ws.clone()
        mixed[:, [3, 5]] += 0.75 * (ws.roll(-1, dims=0) - ws)[:, [3, 5]]
        found = {
            "w": ws[:, 0],
            "image": g(z, c, noise_mode="const"),
            "image_noise_none": g.synthesis(ws, noise_mode="none"),
            "image_psi_0p6": g(z, c, truncation_psi=0.6, noise_mode="const"),
            "image_psi_0p6_cutoff_4": g(z, c, 0.6, truncation_cutoff=4, noise_mode="const"),
            "image_mixed": g.synthesis(mixed, noise_mode="const"),
        }
        if "d_logit" in arrays:
            found["d_logit"] = load_discriminator(path)(torch.from_numpy(arrays["image"]), c)
    assert found.keys() == set(arrays) - {"seeds", "classes"}
    for key, value in found.items():
        np.testing.assert_allclose(value, arrays[key], atol=1e-4, rtol=0, err_msg=key)


def test_half_precision_is_read_from_the_pickle(shared, tmp_path):
    found = [load_generator(shared / f"reference/{name}.pkl") for name in REFERENCES]
    save_generator(max(found, key=lambda g: g._spec.num_fp16_res), tmp_path / "g.safetensors")
    assert load_generator(tmp_path / "g.safetensors")._spec.num_fp16_res > 0


def random_generator(**arguments):
    """A random generator whose biases, noise and w_avg are not zero."""
    torch.manual_seed(0)
    g = Generator(**{"z_dim": 6, "c_dim": 3, "w_dim": 5, "img_channels": 3} | arguments)
    g.requires_grad_(False).eval()
    for name, value in g.state_dict().items():
        if name.endswith(("bias", "noise_strength", "w_avg")):
            value += 0.3 * torch.randn_like(value)
    return g


shapes = st.fixed_dictionaries(
    {
        "img_resolution": st.sampled_from([4, 8, 16, 64]),
        "img_channels": st.sampled_from([1, 3]),
        "channel_base": st.sampled_from([64, 100, 256]),
        "channel_max": st.integers(1, 12),
        "mapping_layers": st.integers(1, 4),
        "mapping_width": st.sampled_from([None, 7]),
        "mapping_rate": st.sampled_from([0.01, 0.5]),
        "embed_width": st.sampled_from([None, 2]),
        "conv_clamp": st.sampled_from([None, 0.8]),
        "layer_clamps": st.sampled_from([{}, {"synthesis.b4.conv1": 0.3}]),
        "resample_filter": st.sampled_from([(1, 1), (1, 2, 1), (1, 3, 3, 1), (1, 2, 4, 6, 3)]),
    }
)


@settings(max_examples=25)
@given(shapes)
def test_other_shapes_survive_both_formats_and_match_grouped_convolutions(tmp_path_factory, shape):
    g, folder = random_generator(**shape), tmp_path_factory.mktemp("shapes")
    z, c = torch.randn(3, 6), torch.eye(3)
    expected = synthesise(g, g.mapping(z, c, truncation_psi=0.7))

    from_pickle = load_generator(nvidia_pickles.write(folder / "g.pkl", g))
    save_generator(from_pickle, folder / "g.safetensors")
    for loaded in (from_pickle, load_generator(folder / "g.safetensors")):
        for mode in (torch.enable_grad, torch.inference_mode):
            with mode():
                found = loaded(z, c, truncation_psi=0.7, noise_mode="const")
            torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"architecture": "orig"},
        {"architecture": "resnet", "conv_clamp": 1},
        {"activation": "swish"},
        {"use_noise": False},
        {"kernel_size": 1},
        {"kernel_size": 5},
    ],
    ids=str,
)
def test_unusual_layers_load_and_render_alike_on_every_path(tmp_path, options):
    g = random_generator(img_resolution=16, channel_max=6, **options)
    ws = torch.randn(2, g.num_ws, 5)
    expected = g.synthesis(ws, noise_mode="const")
    assert expected.shape == (2, 3, 16, 16)
    loaded = load_generator(nvidia_pickles.write(tmp_path / "g.pkl", g))
    with torch.inference_mode():
        torch.testing.assert_close(
            InferenceGenerator(loaded).synthesise(ws), expected, atol=1e-4, rtol=0
        )


def test_inference_follows_changed_weights_and_leaves_its_input_alone():
    g = random_generator(img_resolution=8, channel_max=4)
    ws = torch.randn(1, g.num_ws, 5)
    before = ws.clone()
    with torch.inference_mode():
        first = g.synthesis(ws, noise_mode="const")
    g.synthesis.b8.torgb.bias.data += 1
    with torch.inference_mode():
        torch.testing.assert_close(g.synthesis(ws, noise_mode="const"), first + 1)
    assert torch.equal(ws, before)


def test_random_noise_is_fresh_for_each_image():
    g = random_generator(img_resolution=8, channel_max=4)
    with torch.inference_mode():
        images = g(torch.ones(2, 6), torch.eye(3)[[0, 0]])
    assert not torch.allclose(images[0], images[1])


def test_the_default_generator_has_the_papers_size():
    with torch.device("meta"):
        g = Generator(z_dim=512, c_dim=10, w_dim=512, img_resolution=32, img_channels=3)
    assert g.num_ws == 8
    assert g.synthesis.b32.conv1.weight.shape == (512, 512, 3, 3)
    assert g.mapping.num_layers == 8


@pytest.mark.parametrize("architecture", ["orig", "skip", "resnet"])
def test_every_discriminator_weight_takes_part(architecture):
    d = Discriminator(3, 16, 1, channel_max=4, architecture=architecture)
    logits = d(torch.randn(6, 1, 16, 16), torch.eye(3).repeat(2, 1))
    assert logits.shape == (6, 1)
    logits.sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in d.parameters())


def test_wrong_shapes_are_named():
    g = random_generator(img_resolution=8, channel_max=4)
    with pytest.raises(ValueError, match=r"c \(one-hot\) must have shape \[N, 3\]"):
        g(torch.ones(2, 6), torch.tensor([0, 1]))
    with pytest.raises(ValueError, match=r"ws must have shape \[N, 4, 5\]"):
        g.synthesis(torch.ones(2, 5))
    with pytest.raises(ValueError, match="noise_mode"):
        g.synthesis(torch.ones(2, 4, 5), noise_mode="constant")
