import functools
import hashlib
import http.server
import json
import shutil
import socket
import sys
import threading
from itertools import combinations
from pathlib import Path

import huggingface_hub
import lpips
import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file

import gen_testing
from gen_testing.reports import metric_weights
from tests.support.helpers import candidates, saved_images

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torchvision")
RESNET = ("timm/resnet18.a1_in1k", "model.safetensors")


@pytest.fixture
def run(config):
    """Two arms that find some identical images."""
    flags = {"probes": "style-mix", "schedules": "fixed,adaptive", "psi": 1, "seeds": "0-3"}
    return gen_testing.generate("run", config=config, **flags)


@pytest.fixture
def no_alexnet(monkeypatch):
    """A port of our own on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/alexnet-0.pth"
        monkeypatch.setattr(metric_weights, "ALEXNET_URL", url)
        yield


def random_alexnet():
    with torch.device("meta"):
        shapes = torchvision.models.alexnet().state_dict()
    stream = torch.Generator().manual_seed(0)
    kept = {key: value.shape for key, value in shapes.items() if key.startswith("features")}
    return {key: 0.05 * torch.randn(shape, generator=stream) for key, shape in kept.items()}


def test_every_figure_agrees_with_the_lpips_package_pair_by_pair(shared, monkeypatch):
    file = shared / "lpips/alexnet_features.safetensors"
    with monkeypatch.context() as patch:  # the reference reads the installed package's own file
        patch.setattr(torch, "load", functools.partial(torch.load, weights_only=False))
        model = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    for key, value in load_file(file).items():
        _, index, kind = key.split(".")
        (layer,) = (s._modules[index] for s in model.net.children() if index in s._modules)
        getattr(layer, kind).data = value

    @torch.no_grad()
    def distance(*pair):
        a, b = (
            torch.tensor(image).reshape(1, 1, 28, 28).repeat(1, 3, 1, 1) / 127.5 - 1
            for image in pair
        )
        grow = functools.partial(torch.nn.functional.interpolate, size=64, mode="bilinear")
        return model(grow(a), grow(b)).item()

    generator = shared / "reference/mnist_trained.pkl"
    run = gen_testing.generate("run", generator=generator, probes="first-flip", seeds="0-79")
    figures = gen_testing.report(run, alexnet=file)
    images, labels = saved_images(run), [row["class"] for row in candidates(run)]
    pairs = {(i, j): distance(images[i], images[j]) for i, j in combinations(range(len(images)), 2)}
    within = {pair: value for pair, value in pairs.items() if labels[pair[0]] == labels[pair[1]]}
    gaps = [distance(np.array(c.image), np.array(c.source)) for c in gen_testing.open_run(run)]

    assert 3 < len(within) < len(pairs)
    assert figures["diversity_metric"] == "lpips-alex"
    for found in (figures, figures["arms"][0]):
        assert found["diversity"] == pytest.approx(np.mean([*within.values()]), abs=1e-4)
        assert found["diversity_overall"] == pytest.approx(np.mean([*pairs.values()]), abs=1e-4)
        assert found["source_distance"] == pytest.approx(np.mean(gaps), abs=1e-4)
    assert figures["diversity_by_class"].keys() == {labels[i] for i, _ in within}
    for label, found in figures["diversity_by_class"].items():
        of_class = [value for (i, _), value in within.items() if labels[i] == label]
        assert found == pytest.approx(np.mean(of_class), abs=1e-4)


def test_identical_images_count_once(run):
    save_file(random_alexnet(), "alexnet.safetensors")
    figures = gen_testing.report(run, alexnet="alexnet.safetensors")
    fixed, adaptive = (arm["diversity_by_class"]["0"] for arm in figures["arms"])
    images = [row["image"] for row in candidates(run) if row["class"] == "0"]
    assert set(images[:4]) == set(images[4:])
    assert figures["diversity_by_class"]["0"] == pytest.approx(fixed) == pytest.approx(adaptive)
    assert fixed > 0


def test_without_any_weights_the_report_says_what_is_missing(cli, run):
    assert "--alexnet FILE" in cli("report", run).stdout
    assert "Diversity is not measured" in (run / "report.html").read_text()
    figures = json.loads(cli("report", run, "--json").stdout)
    assert (figures["diversity"], figures["diversity_metric"]) == (None, None)


def test_a_broken_torchvision_stops_only_the_fallback(cli, run, monkeypatch):
    save_file(random_alexnet(), "alexnet.safetensors")
    monkeypatch.setitem(sys.modules, "torchvision.models", None)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: __file__)
    result = cli("report", run, "--offline")
    assert "torchvision does not load" in result.stderr
    assert "Diversity is not measured" in result.stdout
    assert gen_testing.report(run, alexnet="alexnet.safetensors").diversity > 0


def test_alexnet_in_the_format_before_torch_1_6_gives_the_same_figures(run):
    save_file(random_alexnet(), "alexnet.safetensors")
    torch.save(random_alexnet(), "old.pth", _use_new_zipfile_serialization=False)
    new, old = (gen_testing.report(run, alexnet=f) for f in ("alexnet.safetensors", "old.pth"))
    assert old["diversity"] == new["diversity"] > 0


@pytest.mark.parametrize("broken", ["distribution", "_normalize"])
def test_a_failure_inside_lpips_does_not_stop_the_report(cli, run, monkeypatch, broken):
    save_file(random_alexnet(), "alexnet.safetensors")
    monkeypatch.setattr(f"gen_testing.reports.perceptual.{broken}", None)
    result = cli("report", run, "--alexnet", "alexnet.safetensors")
    assert result.stderr.count("cannot be measured with lpips-alex") == 1
    assert "Diversity is not measured" in (run / "report.html").read_text()


def test_damaged_downloads_lead_to_the_fallback_and_then_to_no_figure(cli, run, monkeypatch):
    alexnet = Path(
        torch.hub.get_dir(), "checkpoints", metric_weights.ALEXNET_URL.rpartition("/")[2]
    )
    alexnet.parent.mkdir(parents=True)
    alexnet.write_bytes(b"<html>")
    Path("resnet").write_bytes(b"<html>")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: "resnet")
    result = cli("report", run)
    assert result.stderr.count("Delete it to have it downloaded again") == 2
    assert "Diversity is not measured" in (run / "report.html").read_text()

    save_file(torchvision.models.resnet18().state_dict(), "resnet")
    figures = gen_testing.report(run)
    assert figures["diversity_metric"] == "resnet18-features"
    assert figures["diversity"] > 0


def test_figures_travel_with_the_run_until_its_candidates_change(run):
    torch.save(random_alexnet(), "alexnet.pth")
    measured = gen_testing.report(run, alexnet="alexnet.pth")["diversity"]
    shutil.copytree(run, "copy")
    assert gen_testing.report("copy", offline=True)["diversity"] == measured > 0
    gen_testing.generate("copy", seeds=4)
    assert gen_testing.report("copy", offline=True)["diversity"] is None


def test_alexnet_is_downloaded_once_and_checked(run, tmp_path, monkeypatch):
    served = tmp_path / "served"
    served.mkdir()
    torch.save(random_alexnet(), served / "alexnet-00000000.pth")
    content = (served / "alexnet-00000000.pth").read_bytes()
    name = f"alexnet-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    (served / name).write_bytes(content)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: f"{address}/nothing")
        monkeypatch.setattr(metric_weights, "ALEXNET_URL", f"{address}/{name}")
        assert gen_testing.report(run)["diversity_metric"] is None
        monkeypatch.delenv("GEN_TESTING_OFFLINE")
        monkeypatch.setattr(metric_weights, "ALEXNET_URL", f"{address}/alexnet-00000000.pth")
        damaged = gen_testing.report(run)["diversity_metric"]
        monkeypatch.setattr(metric_weights, "ALEXNET_URL", f"{address}/{name}")
        sound = gen_testing.report(run)["diversity_metric"]
        server.shutdown()
    assert (damaged, sound) == (None, "lpips-alex")
    assert metric_weights.find_metric(None, offline=True).weights.read_bytes() == content


def test_servers_that_never_answer_do_not_hold_up_the_report(run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/alexnet-0.pth"
        monkeypatch.delenv("GEN_TESTING_OFFLINE")
        monkeypatch.setattr("gen_testing.utils.cache.SILENCE_SECONDS", 0.2)
        monkeypatch.setattr(metric_weights, "ALEXNET_URL", url)
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: url)
        assert gen_testing.report(run)["diversity_metric"] is None


def test_the_fallback_measures_under_its_own_name(run, no_alexnet, hub):
    hub(*RESNET)
    figures = gen_testing.report(run)
    assert figures["diversity_metric"] == "resnet18-features"
    assert figures["diversity_overall"] > figures["diversity"] > 0
    assert "cannot be compared with LPIPS" in (run / "report.html").read_text()


@pytest.mark.parametrize("file", ["missing.pth", "run/candidates.csv", "other.safetensors"])
def test_a_wrong_alexnet_file_is_refused(refused, run, file):
    save_file({"weight": torch.ones(1)}, "other.safetensors")
    assert file in refused("report", run, "--alexnet", file)
    assert not Path("run/report.html").exists()
