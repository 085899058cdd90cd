"""The probes against a weakness whose place is known."""

import json

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing.config.schema import Search
from gen_testing.probes.evaluator import Evaluator
from tests.support import planted
from tests.support.helpers import candidates, query
from tests.support.planted import BRIGHT_EDGE, DARK_EDGE, GLARE, GLOBAL_LEVEL, MARGIN_LEVELS, level

FLIP_LEVEL = {0: DARK_EDGE + MARGIN_LEVELS, 2: BRIGHT_EDGE - MARGIN_LEVELS}
GLARING = [number for number in range(12) if level(2, number) > GLARE]


@pytest.fixture
def search(config):
    def run(overrides=None, **flags):
        return gen_testing.generate(
            "run", config={"base": str(config)} | (overrides or {}), **flags
        )

    return run


def outcomes(run, label):
    return {row["seed"]: row for row in query(run, "SELECT * FROM trials WHERE class = ?", label)}


def test_the_planted_generator_draws_what_the_formula_says(config):
    samples = gen_testing.sample(config=config, psi=[1, 0.5])
    described = zip(samples["classes"], samples["seeds"], samples["psi"], strict=True)
    expected = [level(*row) for row in described]
    np.testing.assert_allclose(samples["images"].mean(axis=(1, 2)), expected, atol=0.05)
    assert 0 < len(GLARING) < 12


def test_first_flip_finds_the_right_psi(search):
    rows = candidates(search(probes="first-flip"))
    assert [(r["class"], r["predicted"]) for r in rows] == [("0", "1")] * 12 + [("2", "1")] * 12
    for row in rows:
        label, number = int(row["class"]), int(row["seed"])
        exact = (FLIP_LEVEL[label] - GLOBAL_LEVEL) / (level(label, number) - GLOBAL_LEVEL)
        assert float(row["psi_flip"]) == pytest.approx(exact, abs=0.002)
        assert exact < float(row["inner_psi"]) < exact + 0.05


def test_a_seed_that_never_flips_costs_one_render_a_rung(search):
    trials = outcomes(search(probes="first-flip", classes=1), 1).values()
    assert {(t["outcome"], t["renders"]) for t in trials} == {("accepted", len(Search().ladder))}


@pytest.mark.parametrize("probe", ["first-flip", "style-mix"])
def test_adaptive_salvages_at_the_first_accepted_rung(search, probe):
    for number, trial in outcomes(search(probes=probe, centre="global", classes=2), 2).items():
        first = next(psi for psi in Search().ladder if level(2, number, psi) < GLARE)
        assert trial["psi_accept"] == first
        assert trial["outcome"] == ("salvaged" if number in GLARING else "accepted")


def test_fixed_first_flip_drops_rejected_seeds_and_renders_once(search):
    run = search(probes="first-flip", psi=0.85, classes=2)
    for number, trial in outcomes(run, 2).items():
        expected = ("rejected", 1) if number in GLARING else ("accepted", 2)
        assert (trial["outcome"], trial["renders"]) == expected
    flipping = [n for n in range(12) if n not in GLARING and level(2, n, 0.85) < FLIP_LEVEL[2]]
    assert [(int(r["seed"]), r["psi"]) for r in candidates(run)] == [(n, "0.85") for n in flipping]
    assert flipping


def test_truncation_toward_the_class_centre_never_leaves_the_class(search):
    assert query(search(probes="first-flip", centre="class"), "SELECT * FROM flips") == []


@pytest.mark.parametrize(("cutoff", "found"), [(planted.LAYER, 0), (planted.LAYER + 1, 12)])
def test_the_cutoff_spares_the_layers_from_it_on(search, cutoff, found):
    assert len(candidates(search(probes="first-flip", classes=0, cutoff=cutoff))) == found


@pytest.mark.parametrize("psi", [1.0, 0.6])
def test_style_mix_finds_the_right_layer_and_lambda(search, psi):
    rows = candidates(search(probes="style-mix", classes=0, psi=psi))
    assert len(rows) == 12
    for row in rows:
        assert (row["layers"], row["donor_class"], row["predicted"]) == ("5", "1", "1")
        source = level(0, int(row["seed"]), psi, planted.LEVELS[0])
        donor = level(1, int(row["donor_seed"]), psi, planted.LEVELS[1])  # in the rival's class
        exact = (FLIP_LEVEL[0] - source) / (donor - source)
        assert float(row["lambda"]) == pytest.approx(exact, abs=0.003)


def test_style_mix_keeps_failed_flips_and_goes_on_until_the_budget_is_spent(search):
    options = {"budget": 53, "min_progress": 0, "stop_at_screen": False}
    run = search({"probe": {"style-mix": options}}, probes="style-mix", classes=1, seeds=0)
    assert candidates(run) == []
    assert outcomes(run, 1)[0]["renders"] == 53
    flips = query(run, "SELECT * FROM flips ORDER BY rowid")
    mixes = [json.loads(flip["recipe"])["mix"] for flip in flips]
    assert [mix["class"] for mix in mixes] == [0, 2, 0, 2]
    assert mixes[0]["seed"] == mixes[1]["seed"] != mixes[2]["seed"]
    assert (flips[0]["failed"], flips[1]["failed"]) == ("ssim", "ssim")


def test_style_mix_gives_up_a_seed_whose_margin_hardly_moves(search):
    def steady(images):
        return torch.tensor([[9.0, 0, 0]]) + planted.Classifier()(images).clamp(-50, 50) / 1000

    run = search(classifier=steady, probes="style-mix", classes=0, override_preflight=True)
    assert {trial["renders"] for trial in outcomes(run, 0).values()} == {1 + 2 * 5}


def test_a_model_that_shows_no_progress_gets_the_whole_budget(search):
    def one_label(images):
        return torch.tensor([[1.0, 0, 0]]).repeat(len(images), 1)

    options = {"probe": {"style_mix": {"budget": 30}}}
    run = search(
        options, classifier=one_label, probes="style-mix", classes=0, override_preflight=True
    )
    assert {trial["renders"] for trial in outcomes(run, 0).values()} == {30}


def test_a_bisection_that_cannot_pass_screening_stops_early_and_its_flip_is_stored(config):
    def list_weights(stop_at_screen):
        options = {"budget": 13, "layers": [[5]], "rivals": 1, "stop_at_screen": stop_at_screen}
        options |= {"max_l2": 0.001, "min_progress": 0}
        settings = {"base": str(config), "probe": {"style_mix": options}}
        flags = {"probes": "style-mix", "classes": 0, "seeds": 0}
        run = gen_testing.generate(str(stop_at_screen), config=settings, **flags)
        flips = query(run, "SELECT * FROM flips WHERE failed IS NOT NULL ORDER BY rowid")
        return [json.loads(flip["recipe"])["mix"]["lambda"] for flip in flips]

    early = list_weights(True)
    whole = list_weights(False)
    assert early[0] > whole[0]
    assert len(early) > len(whole)


def test_arms_draw_an_image_once_and_each_finds_what_it_would_alone(config, monkeypatch):
    def list_rows(out, **flags):
        run = gen_testing.generate(out, config=config, probes="first-flip", **flags)
        trials = "SELECT name, class, seed, outcome, renders FROM trials JOIN arms USING (arm)"
        rows = query(run, trials) + query(run, "SELECT id, image, inner_image FROM flips")
        return {tuple(row.values()) for row in rows}

    alone = list_rows("adaptive") | list_rows("0.5", psi=0.5) | list_rows("0.8", psi=0.8)
    drawn = []
    evaluate = Evaluator.evaluate

    def record(self, recipes, **flags):
        drawn.extend(recipes)
        return evaluate(self, recipes, **flags)

    monkeypatch.setattr(Evaluator, "evaluate", record)
    assert list_rows("all", schedules=["fixed", "adaptive"], psi=[0.8, 0.5]) == alone
    sources = [recipe for recipe in drawn if recipe.psi == 1]
    assert len(sources) == len(set(sources)) == 36


def test_a_flip_to_a_class_other_than_the_rival_counts(search):
    def only_rival_is_bright(images):
        logits = planted.Classifier()(images)
        return torch.where(logits[:, 1:2] < -2, torch.tensor([5.0, 0, 1]), logits)

    options = {"probe": {"style_mix": {"rivals": 1}}}
    rows = candidates(
        search(options, classifier=only_rival_is_bright, probes="style-mix", classes=0)
    )
    assert {(row["donor_class"], row["predicted"]) for row in rows} == {("2", "1")}


def test_random_finds_exactly_the_misclassified_sources(search):
    rows = candidates(search(probes="random"))
    assert [(r["class"], int(r["seed"]), r["predicted"]) for r in rows] == [
        ("2", number, "0") for number in GLARING
    ]


def test_an_image_inside_the_margin_is_neither_a_flip_nor_correct(search):
    run = search({"search": {"margin": 0.6}}, probes="first-flip", classes=0)
    again = gen_testing.rerender(run)
    assert (again["images"].mean(axis=(1, 2)) >= DARK_EDGE + np.log(0.8 / 0.2) - 1e-4).all()
    assert (again["inner"].mean(axis=(1, 2)) <= DARK_EDGE).all()


@pytest.mark.parametrize("acceptance", [{"min_confidence": 0.7}, {"min_lead": 0.4}])
def test_a_correct_but_unsure_source_is_rejected(search, acceptance):
    def unsure(images):
        return torch.tensor([[0.6, 0.3, 0.1]]).repeat(len(images), 1)

    run = search(
        {"acceptance": acceptance},
        classifier=unsure,
        classes=0,
        probes="first-flip",
        override_preflight=True,
    )
    assert {trial["outcome"] for trial in outcomes(run, 0).values()} == {"rejected"}


def test_bisection_ends_when_the_image_stops_changing(search):
    endless = {"probe": {"first_flip": {"tolerance": 1e-12, "bisection_steps": 60}}}
    trials = outcomes(search(endless, probes="first-flip", classes=0), 0).values()
    assert all(10 < trial["renders"] < 25 for trial in trials)
