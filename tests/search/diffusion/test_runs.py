"""Searches with the tiny diffusion model, and the commands that read them."""

import json
import shutil
from pathlib import Path
from threading import Lock

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing.config.files import read_config
from gen_testing.config.request import Request
from gen_testing.errors import InputError
from gen_testing.runs.examples import read_examples
from gen_testing.runs.run import reading_run
from gen_testing.sources.diffusion import pipeline as loading
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.examples import SafeExamples
from gen_testing.validation.panel.explorer import Explorer
from gen_testing.workloads.diffusion.settings import merge
from tests.support import discs, kills
from tests.support.helpers import candidates, query, saved_images

PROBES = "first-flip,style-mix,random,guided"


@pytest.fixture
def config(diffusion_config):
    return diffusion_config


@pytest.fixture(params=["free", "photos"])
def flags(request, config):
    return {"config": config, "data": discs.write_photos() if request.param == "photos" else None}


@pytest.fixture
def float32(monkeypatch):
    """In bfloat16, a processor may round an image differently in another batch."""
    monkeypatch.setattr(loading, "has_fast_bfloat16", lambda _: False)


def predict(images):
    return discs.classifier(torch.tensor(images).permute(0, 3, 1, 2) / 255).argmax(dim=1).numpy()


def test_every_probe_under_both_schedules_and_every_reader(cli, flags, float32):
    run = gen_testing.generate(
        "run", seeds="0-7", probes=PROBES, schedules="fixed,adaptive", stress=12, **flags
    )
    rows = candidates(run)
    images = saved_images(run)
    labels = np.array([int(row["class"]) for row in rows])
    for probe in ("style-mix", "guided"):
        assert {row["schedule"] for row in rows if row["probe"] == probe} == {"fixed", "adaptive"}
    assert (predict(images) == [int(row["predicted"]) for row in rows]).all()
    assert (predict(images) != labels).all()
    scores = discs.Referee().scores(images, labels).numpy()
    assert [float(row["score"]) for row in rows] == pytest.approx(scores, abs=1e-3)
    assert scores.min() >= 0.8

    report = gen_testing.report(run, offline=True)
    assert [arm["seeds"] for arm in report.arms] == [8] * 8
    assert report.runs[0]["stress"]["drawn"] == 12
    if flags["data"]:
        assert all(row["source_file"].startswith(row["class_name"]) for row in rows)
        shutil.rmtree(flags["data"])
    assert np.abs(gen_testing.rerender(run).images - images.astype(int)).max() <= 1
    cli("sample", "--run", run, "--out", "pairs.png")
    assert "is sound" in cli("doctor", run).stdout
    cli("doctor", run, "--recover", "copy")
    assert candidates("copy") == rows
    suite = gen_testing.export(run, out="suite", include="all")
    assert gen_testing.replay(suite, discs.classifier).fixed == 0
    replayed = gen_testing.replay(suite, discs.by_disc)
    assert replayed.still_failing == 0
    assert replayed.fixed_by_chance >= 0.84 * sum(row["probe"] == "guided" for row in rows)

    with open_annotations([run]) as annotations:
        explorer = Explorer(annotations, Lock(), discs.classifier)
        for row in {row["probe"]: row for row in rows}.values():
            inputs = explorer.inputs_for(row["id"])
            usual = ["", 0, *(control.value for control in explorer._listed)]
            values = [
                value.get("value", default) if isinstance(value, dict) else value
                for value, default in zip(inputs, usual, strict=True)
            ]
            page = explorer.show(*values)
            assert f'now: read as <b class="wrong">{row["predicted_name"]}</b>' in page
        if not flags["data"]:
            for number in range(20, 24):
                unchanged = explorer.show("", 0, number, *usual[3:])
                assert "read as" in unchanged and "wrong" not in unchanged


def test_first_flip_fades_an_image_until_the_classifier_errs(config):
    def dislikes_dull_discs(images):
        colour = images[:, :, 6:10, 6:10].std(dim=1).mean(dim=(1, 2))
        return discs.by_disc(images) + 200 * (0.25 - colour).relu()[:, None] * torch.eye(3)[0]

    own = {"base": str(config), "search": {"ladder": [1, 0.7, 0.4, 0.1]}}
    gen_testing.generate(
        "run",
        config=own,
        classifier=dislikes_dull_discs,
        probes="first-flip",
        screen="none",
        seeds="0-7",
    )
    rows = candidates("run")
    assert rows
    assert all(float(row["psi_flip"]) < float(row["inner_psi"]) <= 1 for row in rows)


def test_every_draw_is_a_seed_and_only_sure_ones_of_the_chosen_classes_are_searched(config):
    drawn = gen_testing.sample(config=config, seeds="0-15")
    assert sorted(drawn.seeds) == list(range(16))
    is_sure = np.asarray(gen_testing.score(drawn.images, drawn.classes, config=config)) >= 0.8
    lemons = set(drawn.seeds[is_sure & (drawn.classes == 1)].tolist())
    assert 0 < len(lemons) < 16

    gen_testing.generate("run", config=config, classes="lemon", seeds="0-15")
    trials = query("run", "SELECT * FROM trials")
    assert sorted(trial["seed"] for trial in trials) == list(range(16))
    assert {trial["seed"] for trial in trials if trial["renders"] > 1} == lemons
    assert {trial["outcome"] for trial in trials if trial["seed"] not in lemons} == {"rejected"}
    report = gen_testing.report("run", offline=True)
    assert report.seeds_per_candidate == pytest.approx(16 / report.candidates)


@pytest.mark.usefixtures("forked_workers")
def test_an_extended_run_and_one_in_workers_equal_one_in_one_go(config):
    flags = {"config": config, "data": discs.write_photos(), "probes": "style-mix,guided"}
    gen_testing.generate("whole", seeds="0-11", **flags)
    gen_testing.generate("parts", seeds="0-7", **flags)
    gen_testing.generate("parts", seeds="8-11", workers=1)
    assert kills.contents("parts") == kills.contents("whole")


def test_a_search_of_photos_ends_with_them_and_refuses_others(config):
    photos = discs.write_photos(count=3)
    gen_testing.generate("run", config=config, data=photos)
    run = gen_testing.open_run("run")
    assert run.is_complete and run.seeds_searched == 9
    with open_annotations(["run"]) as annotations, reading_run("run") as stored:
        examples = SafeExamples(annotations, has_short_lists=True)
        examples.update()
        varied = {candidate.original_key for candidate in stored}
        assert varied & {row.image for row in read_examples(stored.store)}
        shown = {*examples.checks, *examples.practice}.union(*examples.by_class.values())
        assert not varied & shown

    (photos / "plum/0.png").unlink()
    with pytest.raises(InputError, match="1 file gone"):
        gen_testing.generate("run")
    gen_testing.generate("free", config=config, seeds="0-1")
    with pytest.raises(InputError, match="draws freely"):
        gen_testing.generate("free", data=photos)


def test_a_classifier_without_gradients_and_a_target_class(config):
    gen_testing.generate(
        "run", config=config, classifier=discs.only_answers, target_class="plum", seeds="0-7"
    )
    assert {row["predicted_name"] for row in candidates("run")} == {"plum"}
    assert gen_testing.report("run", offline=True).nudges > 0


def test_the_referee_screens_and_never_guides(config):
    class Blind(discs.Referee):
        def margins(self, images, labels):
            raise AssertionError("it must not guide")

        def scores(self, images, labels):
            return super().scores(images, labels) * torch.tensor(predict(images) == labels)

    gen_testing.generate("run", config=config, referee=Blind(), seeds="0-7")
    report = gen_testing.report("run", offline=True)
    assert report.candidates == 0
    assert report.failed_referee == report.flips > 0


def test_the_text_referee_names_the_draws_without_any_config(config, text_referee, cli):
    flags = "--generator", config.with_name("discs"), "--referee", text_referee, "--seeds", "0-7"
    model = "--classifier", "tests.support.discs:classifier", "--size", 16, "--preprocess", "0-1"
    assert "--labels" in cli("generate", *flags, *model, code=2).stderr
    cli("generate", *flags, *model, "--labels", ",".join(discs.NAMES))
    run = gen_testing.open_run("runs/diffusion")
    assert run.settings.search.probes == ("guided",)
    assert len(run) > 0
    seen = discs.Referee().scores(saved_images(run.path), [candidate.label for candidate in run])
    assert seen.min() > 0.5


def test_compare_tells_a_worse_model(flags):
    def always_cherry(images):
        return discs.by_disc(images) + 20 * torch.tensor([1.0, 0, 0])

    result = gen_testing.compare(
        discs.by_disc, always_cherry, limit=24, override_preflight=True, **flags
    )
    assert result.is_worse
    assert result.models[0]["error_rate"] == 0
    assert ("errors are the referee's" in result.sample) != bool(flags["data"])
    assert ("real" in result.models[0]["sets"]) == bool(flags["data"])


def test_samples_have_a_row_for_each_class(cli, config):
    cli("sample", "--config", config, "--seeds", "0-6", "--out", "sheet.png")
    strips = gen_testing.sample(config=config, seeds="0-6", classes="lemon", psi=[1, 0.5])
    assert set(strips.classes) == {1}
    assert list(strips.psi) == [1, 0.5] * (len(strips.images) // 2)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--cutoff", 2), "Leave out --cutoff"),
        (("--probe", "frontier"), "These probes fit it"),
        (("--generator", "empty"), "has no model_index.json"),
        (("--generator", "hf:nobody/nothing"), "not in the Hugging Face cache"),
        (("--generator", "google/ddpm-cifar10-32"), "hf:OWNER/NAME"),
        (("--data", "flat"), "has no labels"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(refused, config, more, cause):
    Path("empty").mkdir()
    shutil.copytree(discs.write_photos() / "plum", "flat")
    assert cause in refused("generate", "--config", config, *more, "--out", "run")
    assert not Path("run/run.db").exists()


def test_classes_that_the_model_does_not_draw(config):
    class Unsure:
        def scores(self, images, labels):
            return np.full(len(images), 0.3)

    with pytest.raises(InputError, match="is sure of the class of only 0"):
        gen_testing.generate("run", config=config, referee=Unsure())


def test_a_run_refuses_another_model_or_sampler(config):
    shutil.copytree(config.parent, "models")
    gen_testing.generate("run", config="models/discs.toml", seeds="0-1")
    with pytest.raises(InputError, match=r"diffusion\.steps is 8 there"):
        gen_testing.generate("run", config={"diffusion": {"steps": 10}})
    file = Path("models/discs/scheduler/scheduler_config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"beta_end": 0.03}))
    with pytest.raises(InputError, match="another model"):
        gen_testing.generate("run")


def test_a_presets_own_referee_only_guides_a_diffusion_model():
    preset = read_config("cifar10-diffusion")
    for named in ("cifar10", None):
        settings = merge(Request.read(named, "hf:google/ddpm-cifar10-32", None), None)
        assert settings.referee.is_text
        assert settings.referee.guide == preset["referee"]["guide"]
        assert list(settings.names) == preset["data"]["class_names"]


def test_runs_of_other_images_share_no_seeds(config):
    flags = {"config": config, "probes": "random"}
    gen_testing.generate("free", **flags, seeds="0-3")
    gen_testing.generate("first", **flags, seeds="0-3", data=discs.write_photos("a", 2))
    gen_testing.generate("second", **flags, seeds="0-3", data=discs.write_photos("b", 3))
    gen_testing.generate("again", **flags, seeds="2-5")
    report = gen_testing.report("free", "first", "second", "again", out="all.html", offline=True)
    assert (report.seeds, report.repeated_seeds) == (14, 2)
