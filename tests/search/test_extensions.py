"""A user's own image source, probe and referee."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing import InputError
from tests.support import planted
from tests.support.helpers import candidates, query
from tests.test_docs import blocks, follow

SPECS = {"generator": "Bars", "classifier": "classifier", "probe": "Sweep", "referee": "Extent"}
FLAGS = [word for flag, name in SPECS.items() for word in (f"--{flag}", f"bars.py:{name}")]


@pytest.fixture
def bars(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    Path("bars.py").write_text(blocks("extending.md", "python")[0])
    yield runpy.run_path("bars.py")
    sys.modules.pop("bars", None)


@pytest.fixture
def search(bars):
    def run(out="run", **changes):
        given = {
            "generator": bars["Bars"],
            "probes": bars["Sweep"],
            "screen": "none",
            "seeds": "0-3",
        }
        return gen_testing.generate(out, classifier=bars["classifier"], **given | changes)

    return run


def test_the_manuals_example_finds_the_same_by_name_and_as_objects(cli, bars):
    generated, _ = follow(cli, blocks("extending.md", "sh")[0])
    exec(blocks("extending.md", "python")[1], {})
    assert "Sweep/adaptive" in generated
    found = gen_testing.open_run("runs/bars")
    assert len(found) == 30  # every lying bar leaves the band, and no standing one enters it
    assert {(c.label, c.predicted, c.score) for c in found} == {(0, 1, 1)}
    assert candidates(Path("runs/bars")) == candidates(Path("runs/bars-in-python"))
    drawn = gen_testing.rerender("runs/bars")
    assert np.array_equal(drawn.images, [np.asarray(c.image) for c in found])
    cli("doctor", "runs/bars")


@pytest.mark.usefixtures("forked_workers")
def test_workers_find_the_same(search, bars):
    alone, shared = (
        search("a", referee=bars["Extent"]),
        search("b", referee=bars["Extent"], workers=1),
    )
    assert candidates(alone) == candidates(shared) != []


@pytest.mark.parametrize("flag", ["generator", "probe", "referee"])
def test_code_that_a_strangers_run_names_is_not_loaded(cli, refused, bars, flag):
    Path("marked.py").write_text("open('ran', 'w').close()\nfrom bars import *")
    flags = [f"marked.py:{SPECS[flag]}" if w == f"bars.py:{SPECS[flag]}" else w for w in FLAGS]
    cli("generate", *flags, "--screen", "none", "--seeds", "0", "--out", "mine")
    cli("generate", "--seeds", "1", "--out", "mine")
    shutil.copytree("mine", "theirs")
    Path("ran").unlink()

    others = [w for name in SPECS if name != flag for w in (f"--{name}", f"bars.py:{SPECS[name]}")]
    assert f"name it with --{flag}" in refused("generate", *others, "--out", "theirs")
    cli("report", "theirs")
    cli("export", "theirs", "--include", "all", "--out", "suite")
    if flag == "generator":
        assert "is a program" in refused("sample", "--run", "theirs")
    assert not Path("ran").exists()
    cli("generate", *flags, "--seeds", "2", "--out", "theirs")


def test_a_moved_project_goes_on_with_paths_from_its_config(cli, bars):
    Path("old").mkdir()
    shutil.move("bars.py", "old")
    Path("old/c.toml").write_text(
        'generator.file = "bars.py:Bars"\nclassifier.file = "bars.py:classifier"\n'
        'search.probes = ["bars.py:Sweep"]\nprobe.custom.screen = "none"'
    )
    cli("generate", "--config", "old/c.toml", "--seeds", "0", "--out", "old/run")
    shutil.move("old", "new")
    cli("generate", "--config", "new/c.toml", "--seeds", "1", "--out", "new/run")
    assert [row["seed"] for row in candidates(Path("new/run"))] == ["0", "1"]


def test_resuming_needs_the_same_objects(search, bars):
    search()
    with pytest.raises(InputError, match="<Bars> was passed as a Python object"):
        search(generator=None)

    probe, source = bars["Sweep"](), bars["Bars"]()
    probe.steps = 3
    with pytest.raises(InputError, match="probe Sweep has been changed"):
        search(probes=probe)
    source.render = lambda recipes: bars["Bars"]().render(recipes) // 2
    with pytest.raises(InputError, match="another model: the generator"):
        search(generator=source)
    assert len(candidates(search(seeds="4-5"))) == 6


def test_a_probe_that_does_not_fit_is_refused_with_those_that_do(search):
    with pytest.raises(InputError, match=r"style-mix needs style-mixing.*fit it: .*random"):
        search(probes="style-mix")
    with pytest.raises(InputError, match="no truncation"):
        search(psi=0.5)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"class_names": ["one"]}, "wrong `class_names`"),
        ({"image_shape": (1, 32, 32)}, "1 or 3 channels"),
        ({"capabilities": ["truncate"]}, "Did you mean 'truncation'"),
        ({"capabilities": ["latent"]}, "has no `layers`"),
        ({"render": lambda r: np.zeros((len(r), 32, 32, 1))}, "returned float64"),
        ({"render": lambda r: np.random.randint(0, 9, (len(r), 32, 32), "u1")}, "different images"),
        ({"render": lambda r: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_a_wrong_source_is_refused_before_a_run_exists(search, bars, attributes, message):
    source = bars["Bars"]()
    vars(source).update(attributes)
    with pytest.raises(InputError, match=message):
        search(generator=source)
    assert not Path("run").exists()


def claims_the_source(source):
    yield source.recipe
    return source._replace(is_flip=True)


def changes_the_seed(source):
    yield source.recipe._replace(seed=source.recipe.seed._replace(number=99))


def truncates(source):
    yield source.recipe.replace(psi=0.5)


def invents_a_condition(source):
    yield source.recipe.replace(conditions={"fog": 1})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (claims_the_source, "whose `is_flip` is true"),
        (changes_the_seed, "with the same seed"),
        (truncates, "needs truncation"),
        (invents_a_condition, "not one of tilt, shift"),
        (lambda source: None, "must `yield`"),
    ],
)
def test_a_probe_cannot_record_what_was_not_found(search, function, message):
    with pytest.raises(InputError, match=message):
        search(probes=type("Mine", (), {"search": staticmethod(function)}))
    assert query(Path("run"), "SELECT * FROM flips") == []


def test_a_probe_that_never_ends_stops_at_its_budget(search):
    class Endless:
        def search(self, source):
            while True:
                yield source.recipe

    run = search(probes=Endless, config={"probe": {"custom": {"budget": 7}}})
    assert gen_testing.report(run).renders == 7 * 8


def test_a_probe_can_mix_the_styles_of_a_live_generator(config):
    class SwapLayer:
        needs = "style-mixing"

        def search(self, source):
            image = yield source.recipe.replace(mix=((1, 0), [planted.LAYER], 1))
            return image if image.is_flip else None

    flags = {"generator": planted.generator(), "probes": [SwapLayer(), "random"], "screen": "none"}
    found = gen_testing.open_run(gen_testing.generate("run", config=config, seeds=0, **flags))
    mixed = found.filter(lambda candidate: candidate.probe == "SwapLayer")
    assert [(c.label, c.predicted) for c in mixed] == [(0, 1), (2, 1)]


class Levels:
    """A differentiable source of wide grey images, which is no StyleGAN."""

    class_names, image_shape = planted.NAMES, (12, 20, 1)
    capabilities, layers, z_dim = ("latent", "gradients"), 1, 2

    def latent(self, number):
        return np.random.RandomState(number).randn(2)

    def trace(self, recipes):
        moves = [r.offset.moves if r.offset else np.zeros(2) for r in recipes]
        offsets = torch.tensor(np.array(moves)[:, None], dtype=torch.float32, requires_grad=True)
        z = offsets[:, 0] + torch.tensor(np.array([self.latent(r.seed.number) for r in recipes]))
        level = torch.tensor([planted.LEVELS[r.seed.label] - 4 for r in recipes]) + 2 * z[:, 0]
        images = level[:, None] + 9 * z[:, 1:] * torch.linspace(-1, 1, 20)
        return offsets, images[:, None, None].expand(-1, 1, 12, 20).float()

    def render(self, recipes):
        return self.trace(recipes)[1].detach().permute(0, 2, 3, 1).byte()


class TrueEdges:
    """Sees the classes change at the grey levels 100 and 160."""

    class_names = planted.NAMES

    def margins(self, images, labels):
        level = 255 * images.mean(dim=(1, 2, 3))
        edges = torch.tensor([-1000, 100, 160, 1000])
        return torch.minimum(level - edges[labels], edges[labels + 1] - level)

    def scores(self, images, labels):
        return self.margins(torch.tensor(images) / 255, torch.tensor(labels)).sigmoid()


@pytest.mark.parametrize(
    ("generator", "gradients"), [(None, True), (Levels, True), (Levels, False)]
)
def test_a_referee_with_margins_leads_the_guided_probe(config, generator, gradients):
    settings = {"probe": {"guided": {"apart": 0, "step": 1, "gradients": gradients}}}
    settings |= {} if generator else {"base": str(config)}
    models = {"generator": generator, "classifier": planted.Classifier(), "referee": TrueEdges}
    run = gen_testing.generate("run", config=settings, classes=2, seeds="0-3", **models)
    found = gen_testing.open_run(run).filter(lambda candidate: candidate.probe == "guided")
    assert len(found) >= 2
    for candidate in found:
        level = np.mean(candidate.image)
        assert level > 163 and not planted.BRIGHT_EDGE < level < planted.GLARE
    assert gen_testing.report(run).estimated_valid >= len(found)


def test_score_takes_a_referee_and_checks_its_answers():
    images = np.full((2, 5, 5), 120, np.uint8)
    scores = gen_testing.score(images, ["middle", "dark"], referee=TrueEdges())
    assert scores == pytest.approx([1, 0], abs=1e-6)

    referee = TrueEdges()
    referee.scores = lambda images, labels: np.full(len(images), 80)
    with pytest.raises(InputError, match="from 0 to 1"):
        gen_testing.score(images, [0, 1], referee=referee)
