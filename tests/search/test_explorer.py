"""The explorer's messages name only flags that `annotate` has."""

import re
import shutil
from pathlib import Path
from threading import Lock
from unittest.mock import Mock

import pytest

import gen_testing
from gen_testing.search import job
from gen_testing.utils.model_files import locate
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.panel.explorer import Explorer
from tests.conftest import ROOT
from tests.support import photos, planted
from tests.support.helpers import candidates, query
from tests.validation.test_messages import foreign_flags

OTHER_MODEL = str(locate("bundled:mnist-classifier.onnx"))


def test_another_model_or_none(config):
    shutil.copytree(config.parent, "models")
    run = planted.distinct_run("run", Path("models/planted.toml").absolute(), seeds=0)
    scan = gen_testing.scan(photos.Planted(), photos.write(), out="scan", conditions="dim", limit=3)
    controls = "", 0, 0, 0, 1.0, "global", 1, 1, "3", 0, 0
    with open_annotations([run]) as generated, open_annotations([scan]) as scanned:
        pages = [Explorer(scanned, Lock(), OTHER_MODEL).show(candidates(scan)[0]["id"], 0, 0.5)]
        pages.append(Explorer(generated, Lock(), OTHER_MODEL).show(*controls))
        assert all("another model" in page for page in pages)
        shutil.rmtree("models")
        pages.append(Explorer(generated, Lock(), None).show(*controls))
        assert "does not exist any more" in pages[-1]
    for page in pages:
        assert foreign_flags(page.partition("</p>")[0], "annotate") == set()
        assert "--classifier" in page


@pytest.mark.parametrize(
    ("role", "file", "cause"),
    [
        ("classifier", "hf:owner/model", "GEN_TESTING_OFFLINE is set"),
        ("generator", "hf:owner/model", "GEN_TESTING_OFFLINE is set"),
        ("generator", "deleted", "deleted"),
    ],
)
def test_a_model_that_cannot_be_fetched_is_tried_once(role, file, cause, monkeypatch):
    is_scan = role == "classifier"
    stored = "v5/project" if is_scan else "v6/diffusion"
    shutil.copytree(ROOT / "tests/stored" / stored, ".", dirs_exist_ok=True)
    run = "scan" if is_scan else "free"
    query(
        run,
        f"UPDATE meta SET value = json_set(value, '$.{role}.file', ?) WHERE key = 'settings'",
        file,
    )
    loading = Mock(wraps=job.load_evaluator)
    monkeypatch.setattr(job, "load_evaluator", loading)
    with open_annotations([run]) as annotations:
        explorer = Explorer(
            annotations, Lock(), None if is_scan else "tests.support.discs:classifier"
        )
        name, number, *values = explorer.inputs_for(next(annotations.candidates).id)
        pages = [explorer.show(name, number, *[None] * len(values)) for _ in range(2)]
    text = re.sub("<.*?>", "", pages[1])
    assert cause in text and "Put them back" in text and "as found: read as" in text
    assert foreign_flags(text.partition("Try again")[0], "annotate") == set()
    assert loading.call_count == 1


def test_a_scan_is_explored_without_its_photos():
    model = photos.Planted()
    scan = gen_testing.scan(model, photos.write(), out="scan", conditions="dim", limit=3)
    shutil.rmtree("photos")
    row = candidates(scan)[0]
    with open_annotations([scan]) as annotations:
        explorer = Explorer(annotations, Lock(), model)
        page = explorer.show(*explorer.inputs_for(row["id"]))
    assert f'now: read as <b class="wrong">{row["predicted_name"]}</b>' in page
