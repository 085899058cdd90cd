"""Data sets and generators by name, from a server of our own."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from torchvision.datasets import FashionMNIST

import gen_testing
from gen_testing import InputError
from gen_testing.config.files import read_config
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.utils.cache import download
from tests.support import nvidia_pickles, planted
from tests.support.helpers import read_dataset, write_idx


class Handler(SimpleHTTPRequestHandler):
    def send_header(self, keyword, value):
        is_cut = keyword == "Content-Length" and "cut" in self.path
        super().send_header(keyword, int(value) + 1 if is_cut else value)

    def log_message(self, *_):
        pass


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.delenv("GEN_TESTING_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "web").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "web")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_standard_set_downloads_once_from_a_mirror_that_answers(url, monkeypatch):
    files = sorted(write_idx(Path("web"), np.ones((4, 8, 8)), np.arange(4)).iterdir())
    sums = [(file.name, hashlib.md5(file.read_bytes()).hexdigest()) for file in files]
    monkeypatch.setattr(FashionMNIST, "mirrors", [f"{url}gone/", url])
    monkeypatch.setattr(FashionMNIST, "resources", sums)
    assert read_dataset(resolve_data_spec("Fashion-MNIST")).class_counts == [1] * 4
    files[0].unlink()
    assert read_dataset(resolve_data_spec("fashion-mnist")).class_counts == [1] * 4


def test_a_folder_goes_before_a_set_of_its_name():
    Path("mnist").mkdir()
    assert resolve_data_spec("mnist") == str(Path("mnist").absolute())


@pytest.mark.parametrize(
    ("name", "cause"), [("cut", "Connection broken"), ("wrong", "checksum"), ("gone", "404")]
)
def test_a_failed_download_leaves_nothing(url, name, cause):
    for file in ("cut", "wrong"):
        Path("web", file).write_bytes(b"content")
    with pytest.raises(InputError, match=f"{cause}.*save it as"):
        download([url + name], Path("got/file"), "md5:0")
    assert list(Path("got").iterdir()) == []


def test_a_download_stops_at_the_size_limit(url, monkeypatch):
    Path("web/large").write_bytes(bytes(2**20))
    monkeypatch.setattr("gen_testing.utils.cache.MAX_DOWNLOAD_BYTES", 2**19)
    with pytest.raises(InputError, match="over the limit"):
        download([url + "large"], Path("got/file"))
    assert list(Path("got").iterdir()) == []


def test_offline_says_where_to_put_the_file(refused):
    assert "cifar-10-binary.tar.gz" in refused("train", "generator", "--data", "cifar10")


def test_a_generator_downloads_after_its_notice(cli, url, config):
    nvidia_pickles.write(Path("web/g.pkl"), planted.generator())
    notice = read_config("cifar10-nvidia")["generator"]["notice"]
    assert "non-commercial" in notice
    Path("c.toml").write_text(
        f"base = '{config}'\n[generator]\nfile = '{url}g.pkl'\nnotice = '''{notice}'''"
    )
    said = cli("generate", "--config", "c.toml", "--probe", "random", "--out", "run").stderr
    assert said.index(notice) < said.index("Fetching")
    assert "non-commercial" in Path(gen_testing.report("run", offline=True)["page"]).read_text(
        "utf-8"
    )
    own = config.with_name("generator.safetensors")
    assert notice not in cli("sample", "--config", "c.toml", "--generator", own).stderr
