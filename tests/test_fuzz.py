"""Damaged and costly files for each reader. `python -m tests.support.fuzzing` tries more."""

import pickle
import struct
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import pytest
import torch

from stylegan2_ada import load_generator
from tests.stylegan2_ada.test_checkpoints import Calls
from tests.support import fuzzing, nvidia_pickles
from tests.support.helpers import read_dataset


@pytest.mark.parametrize("name", fuzzing.READERS)
def test_a_damaged_file_is_read_or_refused(name):
    outcomes = fuzzing.fuzz(fuzzing.READERS[name], range(100), ".")
    assert {n: o for n, o in outcomes.items() if o not in ("read", "refused")} == {}
    assert "refused" in outcomes.values()


def _tar(kind, size):
    item = tarfile.TarInfo("a/0.png")
    item.type, item.size = kind, size
    return (
        fuzzing.tarred({"b/1.png": b""}, tarfile.GNU_FORMAT)[:512]
        + item.tobuf(tarfile.GNU_FORMAT)
        + bytes(9000)
    )


def _understated_zip():
    content = bytearray(fuzzing.zipped({"dataset.json": bytes(2**22)}, zipfile.ZIP_BZIP2))
    at = content.index(b"PK\1\2") + 24
    content[at : at + 4] = struct.pack("<I", 10)
    return bytes(content)


def _one_tensor_many_times():
    network = nvidia_pickles.persistent(fuzzing.tiny_generator())
    network.state["_buffers"] |= dict.fromkeys(map(str, range(200)), torch.zeros(10**4))
    return nvidia_pickles.dumps({"G_ema": network})


def _one_storage_many_times():
    content = torch.zeros(10**5).storage().__reduce__()[1][0]
    return pickle.dumps([Calls(torch.storage._load_from_bytes, content) for _ in range(10**4)])


COSTLY = {
    "a far memo": ("g.pkl", lambda: b"\x80\x04Nr\xff\xff\xff\x7f.", "holds no StyleGAN2"),
    "a long string": ("g.pkl", lambda: b"\x80\x04\x8e" + struct.pack("<Q", 2**40), "too soon"),
    "a deep key": ("g.pkl", lambda: b"\x80\x04})" + b"\x85" * 10**6 + b"Ns.", "nest"),
    "a doubling key": ("g.pkl", lambda: b"\x80\x04})" + b"2\x86" * 60 + b"Ns.", "nest"),
    "shared tensors": ("g.pkl", _one_tensor_many_times, "larger than the file"),
    "shared storage": ("g.pkl", _one_storage_many_times, "more than its size"),
    "a tar that steps back": ("a.tar", partial(_tar, tarfile.REGTYPE, -512), "damaged"),
    "a tar with a long name": ("a.tar", partial(_tar, tarfile.GNUTYPE_LONGNAME, 2**36), "4 MiB"),
    "an understated zip": ("a.zip", _understated_zip, "longer than its header says"),
}


def _reader(name):
    def attempt(_):
        try:
            (load_generator if name.endswith(".pkl") else read_dataset)(name)
        except Exception as error:
            Path("message").write_text(str(error))
            raise

    return attempt


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize(("name", "make", "cause"), COSTLY.values(), ids=COSTLY)
def test_a_costly_file_is_refused_cheaply(name, make, cause):
    Path(name).write_bytes(make())
    assert fuzzing.fuzz(partial(_reader, name), range(1), ".") == {0: "refused"}
    assert cause in Path("message").read_text()
