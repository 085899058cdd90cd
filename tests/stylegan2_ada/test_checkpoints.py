import json
import os
import pickle
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import save_file

from stylegan2_ada import CheckpointError, load_generator, save_generator
from tests.support import nvidia_pickles, planted


class Calls:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    save_generator(planted.generator(), folder / "g.safetensors")
    return [nvidia_pickles.write(folder / "g.pkl", planted.generator()), folder / "g.safetensors"]


def refusal(content):
    Path("bad.pkl").write_bytes(content)
    with pytest.raises(CheckpointError, match=r"bad\.pkl") as caught:
        load_generator("bad.pkl")
    return str(caught.value)


def test_a_global_outside_the_list_is_named_and_not_called():
    assert "mkdir" in refusal(pickle.dumps({"G_ema": Calls(os.mkdir, "ran")}))
    assert not Path("ran").exists()


def test_a_pickle_inside_a_tensor_is_not_run():
    inner = pickle.dumps(Calls(os.mkdir, "ran"), protocol=2)
    outer = pickle.dumps({"G_ema": Calls(torch.storage._load_from_bytes, inner)})
    assert "inside a tensor" in refusal(outer)
    assert not Path("ran").exists()


def test_a_pickle_cannot_spoil_later_loads(files):
    # Sets the attribute `items` on whatever stands in for OrderedDict.
    refusal(b"\x80\x02ccollections\nOrderedDict\nN}Vitems\nNs\x86b.")
    assert load_generator(files[0]).c_dim == 3


def test_a_tensor_cannot_claim_more_than_its_data():
    assert "larger than its data" in refusal(pickle.dumps(torch.zeros(1).expand(10**5, 10**5)))


def test_a_cycle_of_layers_is_refused():
    network = nvidia_pickles.persistent(planted.generator())
    modules = network.state["_modules"]["mapping"].state["_modules"]
    modules["again"] = nvidia_pickles.Persistent({"_modules": modules})
    assert "layers" in refusal(nvidia_pickles.dumps({"G_ema": network}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"<!doctype html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"hello", "not a generator checkpoint"),
        (pickle.dumps([1, 2]), "no StyleGAN2 network"),
        (pickle.dumps({"G_ema": None}), "no StyleGAN2 network"),
        (b"\x80\x03cdnnlib.tflib.network\nNetwork\n.", "legacy.py"),
    ],
)
def test_foreign_files_are_named(content, cause):
    assert cause in refusal(content)


def test_stylegan3_is_refused_by_name(shared):
    assert "StyleGAN3" in refusal((shared / "reference/stylegan3_alias_free.pkl").read_bytes())


def test_the_content_decides_the_format(files):
    for file, name in zip(files, ("a.safetensors", "B.PKL"), strict=True):
        Path(name).write_bytes(file.read_bytes())
        assert load_generator(name).img_resolution == 32


@given(st.integers(0, 1), st.floats(0.001, 0.999))
def test_any_truncation_is_refused(files, which, share):
    content = files[which].read_bytes()
    (cut := files[which].with_name("cut")).write_bytes(content[: int(len(content) * share)])
    with pytest.raises(CheckpointError, match=r"truncated|not a generator checkpoint"):
        load_generator(cut)


@given(st.integers(0, 1), st.floats(0, 0.999), st.integers(0, 255))
def test_any_damaged_byte_is_refused_or_leaves_a_working_generator(files, which, share, value):
    content = bytearray(files[which].read_bytes())
    content[int(len(content) * share)] = value
    (damaged := files[which].with_name("damaged")).write_bytes(content)
    try:
        g = load_generator(damaged)
    except CheckpointError as error:
        assert str(damaged) in str(error)
    else:
        assert g(torch.ones(1, 4), torch.eye(3)[:1]).shape == (1, 1, 32, 32)


def rewritten(source, change):
    with safe_open(source, "pt") as file:
        metadata, names = json.loads(file.metadata()["stylegan2_ada"]), file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    change(metadata, tensors)
    save_file(tensors, "changed", {"stylegan2_ada": json.dumps(metadata)})
    return Path("changed").read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda metadata, _: metadata.update(version=2), "Upgrade"),
        (lambda metadata, _: metadata.update(kind="training state"), "is a training state"),
        (lambda metadata, _: metadata.pop("version"), "other model"),
        (lambda metadata, _: metadata["network"].update(channel_max=60000), "is [1"),
        (lambda metadata, _: metadata["network"].update(img_resolution=33), "power of two"),
        (lambda _, tensors: tensors.pop("mapping.w_avg"), "mapping.w_avg is missing"),
        (lambda _, tensors: tensors["mapping.w_avg"].fill_(float("nan")), "not finite"),
    ],
)
def test_our_format_is_checked(files, change, cause):
    assert cause in refusal(rewritten(files[1], change))


def test_missing_files_and_folders_are_named():
    with pytest.raises(CheckpointError, match="does not exist"):
        load_generator("nowhere.pkl")
    with pytest.raises(CheckpointError, match="cannot be read"):
        load_generator(".")
