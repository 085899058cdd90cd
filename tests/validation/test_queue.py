"""The queue, on real runs, with simulated validators."""

import shutil
from collections import Counter, defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gen_testing
from gen_testing.validation import queue as queue_module
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.queue import Queue
from gen_testing.validation.study_setup import prepare_judging
from gen_testing.validation.votes import UNSURE
from tests.support.helpers import query
from tests.support.planted import distinct_run


@pytest.fixture(scope="module")
def original(config, tmp_path_factory):
    return distinct_run(tmp_path_factory.mktemp("queue") / "run", config)


@pytest.fixture
def queue(original):
    with open_annotations([shutil.copytree(original, "run")]) as annotations:
        yield Queue(annotations, "simulated")


def work(queue, name, answer=0, limit=10_000):
    """Answers until nothing is left, and returns what was shown."""
    shown = []
    while len(shown) < limit and (item := queue.turn(name).item):
        assert queue.answer(name, item.blind_id, answer, 1.0)
        shown.append(item)
    return shown


def images(shown):
    return [item.image for item in shown if item.repeat is None]


def test_everyone_has_their_own_order_and_nobody_is_asked_needlessly(queue):
    first, second = images(work(queue, "ada")), images(work(queue, "bo"))
    assert len(first) == 24
    assert sorted(first) == sorted(second)
    assert sum(a == b for a, b in zip(first, second, strict=True)) < 6
    assert work(queue, "cy") == work(queue, "ADA") == []


def test_a_dispute_goes_to_two_further_validators_at_most(queue):
    counts = [len(images(work(queue, name, UNSURE))) for name in "abcde"]
    assert counts == [24, 24, 24, 24, 0]
    rounds = query("run", "SELECT DISTINCT validator, round FROM votes WHERE lap IS NULL")
    assert [row["round"] for row in rounds] == [1, 1, 2, 2]


def test_an_image_on_two_screens_is_not_put_on_a_third_until_one_is_abandoned(queue, monkeypatch):
    work(queue, "ada")
    on_screen = queue.turn("bo").item
    assert on_screen.image not in images(work(queue, "cy"))
    monkeypatch.setattr(queue_module, "_LEASE_SECONDS", 0)
    assert images(work(queue, "cy")) == [on_screen.image]


def test_an_answer_lands_only_on_the_image_that_it_names(queue):
    item = queue.turn("ada").item
    assert [queue.answer("ada", item.blind_id, answer, None) for answer in (1, 1, 2)] == [
        True,
        True,
        False,
    ]
    assert [(v["image"], v["answer"]) for v in query("run", "SELECT * FROM votes")] == [
        (item.image, 1)
    ]
    for name, answer in (("q0", 1), (queue.turn("ada").item.blind_id, 3)):
        with pytest.raises(gen_testing.InputError):
            queue.answer("ada", name, answer, None)


def test_undo_goes_back_step_by_step_through_checks_too(queue):
    shown = work(queue, "ada", limit=11)
    assert not queue.undo("ada", shown[0].blind_id)
    for answered, item in reversed(list(enumerate(shown))):
        assert queue.undo("ada", queue.turn("ada").previous.blind_id)
        assert (queue.turn("ada").item, queue.turn("ada").answered) == (item, answered)
    assert queue.turn("ada").previous is None


def undo(queue, name, times):
    for _ in range(times):
        assert queue.undo(name, queue.turn(name).previous.blind_id)


def test_undone_images_are_kept_from_a_waiting_validator_and_all_come_back(queue):
    work(queue, "bo")
    shown = work(queue, "ada")
    undo(queue, "ada", 3)
    assert work(queue, "cy") == []
    assert work(queue, "ada") == shown[-3:]


@pytest.mark.parametrize("restarts", [False, True])
def test_undone_images_come_back_even_if_others_have_settled_them(queue, monkeypatch, restarts):
    work(queue, "bo")
    shown = work(queue, "ada")
    undo(queue, "ada", 12)  # a check among them
    monkeypatch.setattr(queue_module, "_LEASE_SECONDS", 0)
    assert sorted(images(work(queue, "cy"))) == sorted(images(shown[-12:]))
    with open_annotations(["run"]) as annotations:
        later = Queue(annotations, "simulated") if restarts else queue
        assert later.turn("ada").left >= 12
        assert work(later, "ADA") == shown[-12:]
    with open_annotations(["run"]) as annotations:
        assert Queue(annotations, "simulated").turn("ada").item is None


def test_a_restart_resumes_in_place_and_takes_the_answer_that_was_under_way(queue):
    for _ in range(12):
        before = queue.turn("ada")
        with open_annotations(["run"]) as one, open_annotations(["run"]) as another:
            assert Queue(one, "simulated").turn("ada") == before
            assert Queue(another, "simulated").answer("ada", before.item.blind_id, 0, None)
    assert queue.turn("ada").answered == 12


def test_checks_are_one_in_ten_never_run_out_and_do_not_show_in_the_progress(config):
    run = distinct_run("large", config, seeds="0-149")
    query(run, "DELETE FROM examples WHERE role = 'check' AND rowid % 10")
    with open_annotations([run]) as annotations:
        queue = Queue(annotations, "simulated")
        totals, shown = set(), []
        while (turn := queue.turn("ada")).left > 5:
            totals.add(turn.answered + turn.left)
            shown += work(queue, "ada", limit=1)
        assert len(totals) == 1
        places = [place for place, item in enumerate(shown) if item.repeat is not None]
        assert [place // 10 for place in places] == list(range(len(places)))
        assert len(places) >= len(shown) // 10 > len(annotations.checks)
        assert len({place % 10 for place in places}) > 5

        # Two who stop halfway have mostly seen the same images, so those have verdicts.
        halves = [set(images(shown[:130])), set(images(work(queue, "bo", limit=130)))]
        assert len(halves[0] & halves[1]) > 0.75 * len(halves[0])


def test_excluding_a_validator_reopens_their_images_and_keeps_their_votes(queue):
    work(queue, "ada")
    work(queue, "Bo", limit=10)
    for excluded, expected in ((True, []), (False, 15)):
        with queue.annotations.writing():
            queue.annotations.mark_excluded(["bo"], excluded)
        if excluded:
            assert work(queue, "bo") == expected
            assert gen_testing.report("run", offline=True)["validated"] == 0
        else:
            assert len(images(work(queue, "cy"))) == expected


def test_after_an_exclusion_agreement_is_between_the_first_who_still_count(queue):
    work(queue, "ada")
    work(queue, "bo", answer=1, limit=12)
    work(queue, "bo")
    work(queue, "cy", answer=2, limit=5)  # disputes, in the second round
    with queue.annotations.writing():
        queue.annotations.mark_excluded(["bo"], True)
    work(queue, "cy")
    work(queue, "dee")
    (pair,) = gen_testing.report("run", offline=True)["validator_pairs"]
    assert (pair["validators"], pair["images"]) == (["ada", "cy"], 24)


def test_the_queue_follows_a_search_and_the_leads_choices(queue, config):
    work(queue, "ada")
    distinct_run("run", config, seeds="12-15")
    assert len(images(work(queue, "ada"))) >= 6
    prepare_judging(queue.annotations, validators=3, sample=5)
    with open_annotations(["run"]) as reopened:
        later = Queue(reopened, "simulated")
        assert [len(images(work(later, name))) for name in "bcd"] == [5, 5, 0]


steps = st.tuples(st.sampled_from("abcde"), st.sampled_from([0, 0, 1, UNSURE, "look", "undo"]))


@settings(max_examples=10)
@given(st.lists(steps, min_size=30, max_size=120))
def test_whatever_the_order_the_votes_on_disk_are_those_acknowledged(
    original, tmp_path_factory, moves
):
    run = shutil.copytree(original, tmp_path_factory.mktemp("moves") / "run")
    acknowledged, undone = {}, defaultdict(list)
    with open_annotations([run]) as annotations:
        queue = Queue(annotations, "simulated")
        for name, move in moves:
            turn = queue.turn(name)
            assert undone[name][-1:] in ([], [turn.item])
            if move == "undo" and turn.previous and queue.undo(name, turn.previous.blind_id):
                del acknowledged[name, turn.previous]
                undone[name].append(turn.previous)
            elif isinstance(move, int) and turn.item:
                assert (name, turn.item) not in acknowledged
                assert queue.answer(name, turn.item.blind_id, move, None)
                acknowledged[name, turn.item] = move
                del undone[name][-1:]
    with open_annotations([run]) as annotations:
        assert {
            (vote.who, vote.item): vote.answer for vote in annotations.iter_votes()
        } == acknowledged
    assert (
        max(Counter(item for _, item in acknowledged if item.repeat is None).values(), default=0)
        <= 4
    )
