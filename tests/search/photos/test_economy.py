"""What a scan saves queries and time by must leave its results true."""

import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from benchmarks.simulated_photos import GradedModel, Model, list_conditions, write_photos
from gen_testing import InputError
from gen_testing.classifiers.feeding.setup import set_up_classifier
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.onnx_adapter import OnnxAdapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.schema import Data
from gen_testing.data.opening import open_collection
from gen_testing.reports import growing
from gen_testing.runs.database import open_store
from gen_testing.runs.sample_queries import read_changed_photos
from gen_testing.training.networks import to_onnx
from tests.support import field, photos
from tests.support.helpers import candidates, query
from tests.support.photos import Planted

FLAGS = {"preprocess": "0-1", "referee": "none", "quiet": True}


def scan_simulated(model, count=120, conditions=4, **flags):
    data = write_photos(Path("photos.npz"), "balanced", count, 3, seed=0)
    flags = FLAGS | {"out": "run", "limit": count, "override_preflight": True} | flags
    return gen_testing.scan(model, data.file, conditions=list_conditions(conditions), **flags)


def list_errors(run):
    return query(run, "SELECT seed, condition, severity FROM rates WHERE is_error ORDER BY 1, 2, 3")


def test_milder_copies_are_not_classified_where_they_cannot_be_wrong():
    model = GradedModel(3, seed=0, wander=0)
    scan_simulated(model, 40)
    scan_simulated(model, 40, out="all", config={"scan": {"rate_margin": 100}})
    assert list_errors("run") == list_errors("all") != []
    mild = "SELECT predicted FROM rates WHERE severity < 1"
    assert np.mean([row["predicted"] is None for row in query("run", mild)]) > 0.5
    assert all(row["predicted"] is not None for row in query("all", mild))


def test_a_model_without_graded_answers_gets_every_severity():
    sound = Model(np.zeros(3), seed=0)

    def fails_in_between(images):
        severities = np.asarray(images)[:, 1, 0, 2]
        logits = sound(images)
        return np.where((abs(severities - 0.6) < 0.1)[:, None], np.roll(logits, 1, 1), logits)

    (only,) = scan_simulated(fails_in_between, 12, 1).runs[0]["photos"]["conditions"]
    assert [rate["error_rate"] for rate in only["rates"]] == [0, 1, 0]


def test_each_condition_gets_its_share_of_the_photos_and_weaknesses_count_each_copy_once():
    np.savez("noise.npz", images=np.random.RandomState(0).randint(0, 255, (20, 16, 16, 3), "u1"))
    config = {"scan": {"rate_photos": 4}}
    gen_testing.scan(
        lambda images: torch.tensor([9.0, -9]).expand(len(images), 2),
        "noise.npz",
        out="run",
        config=config,
        unlabelled=True,
        size=16,
        **FLAGS,
    )
    rows = query("run", "SELECT condition FROM rates WHERE severity = 1")
    assert set(Counter(row["condition"] for row in rows).values()) == {4 + 16 // 4}
    with open_store(Path("run")) as store:
        sample = read_changed_photos(store).sample
    assert set(Counter(sample.conditions).values()) == {4 + 16 // 2}


def test_a_photo_gets_one_find_for_each_kind_of_condition_that_breaks_it():
    model = Planted(darkness=16, grain=40)
    run = gen_testing.scan(model, photos.write(), conditions="dim,shadow,noise", limit=6, **FLAGS)
    by_photo = {}
    for find in gen_testing.open_run(run):
        by_photo.setdefault(find.recipe.seed, set()).update(dict(find.recipe.conditions))
    assert len(by_photo) == 6
    assert all(len(names & {"dim", "shadow"}) == 1 for names in by_photo.values())
    assert any("noise" in names for names in by_photo.values())


class Nearest(torch.nn.Module):
    """Takes the class of the photo of `photos.crops` that is nearest."""

    def __init__(self):
        super().__init__()
        self.known = torch.tensor(photos.crops()).flatten(0, 1).permute(0, 3, 1, 2) / 255

    def forward(self, images):
        small = torch.nn.functional.avg_pool2d(images, 2)
        distances = (small[:, None] - self.known).square().mean(dim=(2, 3, 4))
        return -100 * distances.reshape(-1, 3, photos.COUNT).amin(dim=2)


@pytest.fixture
def scan_onnx(monkeypatch):
    """Returns a function that scans on so many cores, and returns the threads that classified."""
    Path("model.onnx").write_bytes(to_onnx(Nearest(), 3, 2 * photos.SIZE))
    photos.write()
    before = torch.get_num_threads()
    forward = OnnxAdapter._forward

    def scan(cores, out, on_call=lambda: None, **more):
        threads = set()

        def watched(self, batch):
            threads.add(threading.current_thread())
            on_call()
            return forward(self, batch)

        monkeypatch.setattr(OnnxAdapter, "_forward", watched)
        torch.set_num_threads(cores)
        config = {"search": {"block_size": 2}}
        flags = {"conditions": "dim,haze,noise", "limit": 12, "config": config} | FLAGS | more
        gen_testing.scan("model.onnx", "photos", out=out, **flags)
        assert torch.get_num_threads() == cores
        return threads

    yield scan
    torch.set_num_threads(before)


def test_blocks_in_threads_give_the_same_run_also_after_an_interruption(scan_onnx):
    assert len(scan_onnx(1, "alone")) == 1

    def fail_after_a_commit():
        if Path("run/candidates.csv").exists():
            raise RuntimeError("unplugged")

    with pytest.raises(InputError, match="unplugged"):
        scan_onnx(3, "run", fail_after_a_commit)
    assert len(scan_onnx(3, "run")) > 1
    assert candidates("run") == candidates("alone") != []
    assert list_errors("run") == list_errors("alone")


@pytest.fixture
def pages(monkeypatch):
    """Every page is due at once. Lists whether the run was there, and the text, of each."""
    written = []
    write_page = growing.write_page

    def record(summary, page):
        write_page(summary, page)
        written.append((page.with_name("run.db").exists(), page.read_text("utf-8")))

    monkeypatch.setattr(growing.GrowingPage, "is_due", True)
    monkeypatch.setattr(growing, "write_page", record)
    return written


def test_the_accuracy_and_a_page_come_first_and_the_page_grows(pages, capsys):
    model = Model(np.full(3, 0.2), seed=0, rise=0.5)
    result = scan_simulated(model, limit=8, quiet=False, config={"search": {"block_size": 4}})
    said = capsys.readouterr().err
    right = result.runs[0]["photos"]["measured_right"]
    order = ["of the first 100 photos right", "report.html", f"{right} of 120 photos", "Found: "]
    assert sorted(order, key=said.index) == order
    assert [has_run for has_run, _ in pages] == [False, True, True, True]
    assert "no photo is searched yet" in pages[0][1] and "4 of 8 photos" in pages[2][1]
    assert not Path("run/.draft").exists()


def test_a_field_scan_has_early_pages_too(pages, text_referee):
    flags = {"field": field.write_field(count=6), "referee": text_referee, "size": field.SIZE}
    gen_testing.scan(field.by_ground, field.write_labelled(), probes="field", **FLAGS | flags)
    assert [has_run for has_run, _ in pages[:3]] == [False, True, True]


def test_a_draft_goes_if_the_scan_is_refused_and_a_killed_ones_is_replaced(pages):
    folder = photos.write()
    with pytest.raises(InputError, match="missing"):
        gen_testing.scan(Planted(), folder, out="run", referee="missing.safetensors")
    assert len(pages) == 1 and not Path("run").exists()

    Path("run").mkdir()
    Path("run/report.html").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        gen_testing.scan(Planted(), folder, out="run", limit=1, **FLAGS)
    assert Path("run/report.html").read_text() == "mine"
    Path("run/.draft").touch()
    assert gen_testing.scan(Planted(), folder, out="run", limit=1, **FLAGS).runs[0]["complete"]


def test_no_photo_is_classified_twice_in_one_way_for_the_set_up_and_the_accuracy():
    model = Planted()
    seen = Counter()

    def counting(images):
        seen.update(image.numpy().tobytes() for image in images)
        return model(torch.nn.functional.interpolate(images, photos.SIZE))

    folder = photos.write(shape=(60, 80))
    with open_collection(str(folder), None, Data()) as images:
        adapter = load_adapter(counting, torch.device("cpu"))
        setup = set_up_classifier(adapter, ClassifierOptions(resize=photos.SIZE), images)
        setup.classify(setup.items, list(setup.ways.values()))
    assert {"framing", "filter"} <= setup.choices.keys()
    assert sum(count > 1 for count in seen.values()) <= 8  # which test that it answers steadily


def test_field_photos_in_threads_give_the_same_run(scan_onnx, text_referee):
    flags = {"field": field.write_field(count=12), "referee": text_referee, "limit": 36}
    flags |= {"probes": "field", "conditions": None}
    scan_onnx(1, "alone", **flags)
    assert len(scan_onnx(2, "run", **flags)) > 1
    rows = "SELECT * FROM field ORDER BY file"
    assert query("run", rows) == query("alone", rows) != []
