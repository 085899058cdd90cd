"""One model leads the guided probe, and another screens its finds."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing.config.request import Request
from gen_testing.errors import InputError
from gen_testing.search.job import Job
from gen_testing.utils.model_files import locate
from tests.support import kills
from tests.support.helpers import saved_images

GUIDE = "bundled:mnist-referee.safetensors"


class InkOnly:
    """It has no margins, so it could not guide."""

    def scores(self, images, labels):
        return 0.5 + 0.4 * (images.mean(axis=(1, 2, 3)) > 25)


@pytest.mark.usefixtures("forked_workers")
def test_the_guide_leads_and_the_referee_screens_also_in_a_worker(tmp_path):
    guide = tmp_path / "guide.safetensors"
    guide.write_bytes(locate(GUIDE).read_bytes())
    config = {"base": "mnist", "referee": {"guide": str(guide)}}
    flags = {"referee": InkOnly(), "probes": "guided", "classes": "0,1,8", "seeds": "0-1"}
    run = gen_testing.open_run(gen_testing.generate("run", config=config, stress=0, **flags))
    assert run.models["guide"]["name"] == "guide.safetensors"
    assert {candidate.score for candidate in run} == {0.9}
    labels = [candidate.label for candidate in run]
    assert np.min(gen_testing.score(saved_images("run"), labels)) > 0.5

    gen_testing.generate("worker", config=config, stress=0, workers=1, **flags)
    assert kills.contents("worker") == kills.contents("run")
    with pytest.raises(InputError, match="needs a referee's file"):
        gen_testing.generate("unguided", **flags)


def test_the_cifar_preset_guides_for_the_text_referee_alone(text_referee, brief_preflight):
    def set_up(referee):
        request = Request.read("cifar10", None, None, referee)
        return Job.create("generated", request, torch.device("cpu"), ExitStack(), quiet=True)

    with_text = set_up(text_referee)
    assert "guided" in with_text.settings.search.probes
    assert with_text.models["guide"]["name"] == "cifar10-distilled-referee.safetensors"
    assert with_text.settings.stress.images == 0
    alone = set_up(None)
    assert "guide" not in alone.models and alone.settings.referee.guide is None


def test_a_guide_for_other_images_is_refused_or_if_bundled_left_out(diffusion_config, capsys):
    bundled = {"base": str(diffusion_config), "referee": {"guide": GUIDE}}
    run = gen_testing.open_run(gen_testing.generate("run", config=bundled, seeds="0-1"))
    assert "guide" not in run.models
    assert "guide is left out" in capsys.readouterr().err
    gen_testing.generate("run", config=bundled, seeds="2")

    file = str(locate(GUIDE))
    with pytest.raises(InputError, match="is for 10 classes"):
        gen_testing.generate("own", config=bundled | {"referee": {"guide": file}}, seeds="0-1")
