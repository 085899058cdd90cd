"""People judge field photos, and their answers tell the accuracy."""

import csv
from pathlib import Path
from threading import Lock

import numpy as np
import pytest
import torch

import gen_testing
from benchmarks import field_people
from gen_testing.commands.report import read_figures
from gen_testing.errors import InputError
from gen_testing.runs.field_queries import read_field_photos
from gen_testing.runs.votes import Item
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.field_accuracy import weigh_evidence
from gen_testing.validation.field_answers import FieldAnswers
from gen_testing.validation.panel.explorer import Explorer
from gen_testing.validation.panel.gallery import ANY, Gallery
from gen_testing.validation.panel.lead_view import MISSED, LeadView
from gen_testing.validation.queue import Queue
from gen_testing.validation.study_setup import allocate, prepare_judging, weigh_strata
from gen_testing.validation.votes import NONE
from tests.support import field
from tests.support.field_votes import FEED, judge, scan_alone, sees_truth, tell

TRUTH = 72 / 90


def test_a_pack_mixes_agreements_in_and_their_votes_come_back(cli, field_run):
    candidates = len(gen_testing.open_run(field_run))
    cli("votes", "pack", field_run, "--out", "pack", "--sample", 40)
    rows = list(csv.DictReader(Path("pack/answers.csv").read_text().splitlines()))
    assert len(rows) == 40
    with open_annotations([field_run]) as annotations:
        agreements = {agreement.id for agreement in annotations.sampled_agreements}
    assert 20 <= len(agreements) < 40
    assert not [name for name in agreements if name in Path("pack/index.html").read_text()]

    lines = [f"{row['id']},{who},lemon" for row in rows for who in "ab"]
    Path("answers.csv").write_text("\n".join(["id,validator,answer", *lines]))
    cli("votes", "import", field_run, "answers.csv")
    assert gen_testing.export_votes(field_run, file="votes.csv") == 80
    assert gen_testing.import_votes(field_run, file="votes.csv").unchanged == 80
    figures = read_figures(field_run)
    assert (figures["candidates"], figures["validated"]) == (candidates, 40 - len(agreements))


def test_field_photos_without_labels_get_most_of_a_sample():
    counts = allocate(100, [500, 500, 100, 400], [0] * 4, weigh_strata([0, 0, 100, 400]))
    assert counts == [10, 10, 27, 53]


def test_people_tell_the_accuracy_where_there_is_no_candidate(cli, unrefereed_run):
    assert "--sample" in cli("votes", "pack", unrefereed_run, "--out", "pack", code=2).stderr
    assert tell(unrefereed_run).accuracy is None
    judge(unrefereed_run, 10)
    with open_annotations([unrefereed_run]) as annotations:  # their classes are the classifier's
        assert not Queue(annotations).questions.examples.by_class
    assert "takes 30 judged photos" in tell(unrefereed_run).reason

    asked = judge(unrefereed_run, 50)
    told = tell(unrefereed_run)
    assert told.basis == "people" and told.interval[0] < TRUTH < told.interval[1]
    assert len(told.missed) == sum("snow" in file for file in asked) > 0
    report = gen_testing.report(unrefereed_run, offline=True)
    assert (report.candidates, report.valid, report.agreement_images) == (0, 0, 50)
    assert "none in 90" not in Path(report.page).read_text()
    judge(unrefereed_run, 90)
    assert tell(unrefereed_run).accuracy == pytest.approx(TRUTH)


def test_only_the_counted_origin_tells_and_it_is_named(unrefereed_run):
    judge(unrefereed_run, 50, origin="simulated")
    assert tell(unrefereed_run).basis is None
    assert "simulated votes (not people's)" in tell(unrefereed_run, "simulated").describe_basis()


def test_answers_on_suspects_correct_the_referee_or_withhold_its_figure(field_run):
    judge(field_run, sees=lambda file, who: "lemon" if file == "cherry-snow-0.png" else None)
    told = tell(field_run)
    assert (told.basis, told.accuracy) == ("referee", pytest.approx(TRUTH + 1 / 90))

    judge(field_run, sees=lambda file, who: "lemon")
    told = tell(field_run)
    assert told.accuracy is None and "contradict" in told.reason
    assert "referee" not in told.origins


def test_a_few_answers_leave_the_referees_figure_and_a_sample_replaces_it(field_run):
    before = tell(field_run)
    judge(field_run, 12)
    assert (tell(field_run).basis, tell(field_run).interval) == ("referee", before.interval)
    judge(field_run, 70)
    assert tell(field_run).basis == "people"


def test_a_sample_served_by_priority_hides_its_agreements_and_counts_once_finished(field_run):
    with open_annotations([field_run]) as annotations:
        queue = Queue(annotations, order="score")
        prepare_judging(annotations, None, 70)
        files = {p.image: p.file for p in read_field_photos(annotations.runs[0].store)}
        served = []
        while item := queue.turn("a").item:
            file = files.get(item.image)
            served += [file] if file else []
            if len(served) == 50:
                assert tell(field_run).basis == "referee"
            queue.turn("b")
            for who in "ab":
                queue.answer(who, item.blind_id, field.true_class(file or "plum-"), None)
    assert not all("snow" in file for file in served[:10])
    assert tell(field_run).basis == "people"


def test_disputed_and_unrecognisable_photos_widen_the_interval(unrefereed_run):
    judge(unrefereed_run, 90)
    clear = tell(unrefereed_run)
    judge(unrefereed_run, sees=lambda file, who: "none" if "snow" in file else None)
    told = tell(unrefereed_run)
    assert told.accuracy == pytest.approx(1) and told.interval == pytest.approx(
        [clear.interval[0], 1]
    )
    assert told.unsettled == 18 and not told.missed

    def disputes(file, who):
        return "lemon" if "plum" in file and who == "a" else sees_truth(file, who)

    judge(unrefereed_run, sees=disputes)
    assert tell(unrefereed_run).interval[0] < 42 / 90


def test_none_of_a_short_list_is_an_error():
    case = field_people.Case(referee=None, photos=100)
    photos, seen = field_people.draw_photos(case, np.random.default_rng(0))
    named = [c if c == photo.predicted else NONE for c, photo in zip(seen, photos, strict=True)]
    answers = [FieldAnswers(False, [c, c], c, had_short_list=True) for c in named]
    told = weigh_evidence(photos, answers, case.trust, case.classes)
    assert told.accuracy == pytest.approx(1 - named.count(NONE) / 100)
    assert told.interval[1] < told.accuracy + 0.11


def test_the_interval_covers_the_truth_with_a_bad_referee_and_bursts():
    case = field_people.Case(copying=0.5, burst=12, careless=0.05)
    rng = np.random.default_rng(0)
    low, high = np.array([field_people.simulate(case, rng).interval for _ in range(30)]).T
    assert ((low < case.accuracy) & (case.accuracy < high)).sum() >= 28
    assert (high - low).mean() < 0.45


def test_the_report_gives_photos_and_answers_per_fault(text_referee):
    """The referee was not checked, so the candidates have no scores."""
    run = scan_alone(field.write_field(), "run", text_referee)
    with open_annotations([run]) as annotations, pytest.raises(InputError, match="no referee's"):
        Queue(annotations, order="score")
    judge(run, 40)
    report = gen_testing.report(run, offline=True)
    assert report.seeds_per_valid == pytest.approx(90 / 18)
    assert report.answers_per_valid == pytest.approx(2)
    assert report.estimated_valid is None and report.assisted_valid is None
    assert "Photos per valid" in Path(report.page).read_text()


def test_the_lead_sees_missed_errors_and_explores_a_field_photo(field_run):
    asked = judge(field_run, 60, lambda file, who: "lemon")
    missed = sum(file.startswith(("plum", "cherry-grass")) for file in asked)
    with open_annotations([field_run]) as annotations:
        view = LeadView(Queue(annotations), Lock(), "")
        assert f"<b>{missed}</b> found misread" in view.progress("")[0]
        gallery = Gallery(Queue(annotations), Lock())
        assert f"{missed} field photos that only" in gallery.show(1, MISSED)[0]
        suspect = next(c for c in annotations.candidates if c.probe == "field")
        assert suspect.id in gallery.show(1, ANY, ANY, "field")[0]
        explorer = Explorer(annotations, Lock(), field.by_ground)
        shown = explorer.show(suspect.id, 0, 0.5, 0.5)
    assert "source: read as" in shown and "dim (" in shown


def test_an_agreements_short_list_holds_the_prediction_in_a_panel_without_candidates():
    names = [*field.NAMES, *(f"fruit {number}" for number in range(30))]

    def classifier(images):
        return torch.nn.functional.pad(field.by_ground(images), (0, 30), value=-100)

    photos = field.write_field(count=4)
    gen_testing.scan(classifier, field=photos, out="run", referee="none", labels=names, **FEED)
    with gen_testing.annotate("run", port=0, sample=10) as panel:
        assert (panel.images, panel.is_sample) == (10, True)
    with open_annotations(["run"]) as annotations:
        questions = Queue(annotations).questions
        for agreement in annotations.sampled_agreements:
            options = questions.ask(Item(agreement.image_key)).options
            assert len(options) == 6 and agreement.predicted in options
