"""Votes in and out, and what the report makes of them. Every vote here is simulated."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save_file

import gen_testing
from gen_testing.validation.vote_cells import AnswerReader
from tests.reports.test_diversity import random_alexnet
from tests.support.helpers import candidates, query, saved_images, snapshot
from tests.support.planted import distinct_run


@pytest.fixture(scope="module")
def original(config, tmp_path_factory):
    return distinct_run(tmp_path_factory.mktemp("votes") / "run", config)


@pytest.fixture
def run(original):
    return Path(shutil.copytree(original, "run"))


def write(rows, name="votes.csv", header="id,validator,answer"):
    Path(name).write_text(
        "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n", "utf-8"
    )
    return name


def exported(*runs):
    gen_testing.export_votes(*runs, file="out.csv")
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def standing(run):
    return sorted((row["id"], row["validator"], row["answer"]) for row in exported(run))


def figures(*runs, **options):
    return gen_testing.report(*runs, offline=True, **options)


def everyone_sees_the_class(run):
    return [(row["id"], name, row["class"]) for row in candidates(run) for name in ("ada", "bo")]


@pytest.fixture
def judged(run):
    """Of 24 candidates: 19 valid, one of them after a dispute, and one of every other outcome."""
    ids = [row["id"] for row in candidates(run)]
    special = [
        ("middle", "middle"),
        ("bright", "bright"),
        ("none", "none"),
        ("dark", "unsure"),
        ("dark", "none"),
        ("dark", "middle"),
    ]
    rows = [(ids[5], "cy", "dark")]
    for name, answers in zip(ids, special, strict=False):
        rows += [(name, "ada", answers[0]), (name, "bo", answers[1])]
    gen_testing.import_votes(run, file=write(rows + everyone_sees_the_class(run)[12:]))
    return run


def test_the_report_keeps_the_outcomes_apart_and_prices_the_valid(judged):
    found = figures(judged)
    kinds = (
        "validated",
        "valid",
        "classifier_right",
        "relabelled",
        "unrecognisable",
        "disputed",
        "recognisable",
    )
    for part in (found, found["arms"][0]):
        assert [part[kind] for kind in kinds] == [24, 19, 1, 1, 1, 2, 21]
        assert part["basis"] == "complete"
        assert part["seeds_per_valid_with_disputed"] == pytest.approx(36 / 21)
        for cost, spent in {
            "seeds": 36,
            "answers": 49,
            "renders": found["renders"],
            "seconds": found["seconds"],
        }.items():
            low, high = part[f"{cost}_per_valid_interval"]
            assert low < part[f"{cost}_per_valid"] == pytest.approx(spent / 19)
            assert high > spent / 19
    by_class = {
        c["group"]: (c["seeds"], c["valid"], c["seeds_per_valid"])
        for c in found["breakdown"]
        if c["by"] == "class"
    }
    assert by_class == {
        "dark": (12, 7, pytest.approx(12 / 7)),
        "middle": (12, 0, None),
        "bright": (12, 12, 1),
    }


def test_agreement_is_taken_before_adjudication(judged):
    found = figures(judged)
    assert [pair["validators"] for pair in found["validator_pairs"]] == [["ada", "bo"]]
    chance = (9 * 6 + 1 * 2 + 13 * 13 + 1 * 2) / 24**2  # dark, middle, bright, none
    assert found["raw_agreement"] == pytest.approx(21 / 24)
    assert found["cohen_kappa"] == pytest.approx((21 / 24 - chance) / (1 - chance))


def test_a_third_validator_of_every_image_is_no_adjudicator(run):
    rows = [
        (row["id"], name, (n + shift) % 3 if n < 5 else 0)
        for n, row in enumerate(candidates(run))
        for shift, name in enumerate("abc")
    ]
    gen_testing.import_votes(run, file=write(rows))
    assert [pair["images"] for pair in figures(run)["validator_pairs"]] == [24] * 3


def test_the_page_the_summary_and_the_tables(cli, judged):
    save_file(random_alexnet(), "alexnet.safetensors")
    summary = cli("report", judged, "--tables", "tables", "--alexnet", "alexnet.safetensors").stdout
    assert "19 faults among 24 judged" in summary
    assert "valid (people)" in (judged / "report.html").read_text()
    found = figures(judged)
    assert 0 < found["valid_diversity"] != found["diversity"]
    with Path("tables/costs.csv").open() as file:
        first = next(csv.DictReader(file))
    assert float(first["seeds_per_valid"]) == pytest.approx(36 / 19)
    assert float(first["seeds_per_valid_high"]) == found["seeds_per_valid_interval"][1]
    latex = Path("tables/costs.tex").read_text()
    assert latex.isascii()
    assert len({line.count(" & ") for line in latex.splitlines() if line.endswith(r"\\")}) == 1


def test_unjudged_candidates_give_only_a_bound(cli, run):
    gen_testing.import_votes(run, file=write(everyone_sees_the_class(run)[:9]))
    found = figures(run)
    assert (found["validated"], found["basis"], found["seeds_per_valid"]) == (4, "bound", 9)
    assert "≤ 9.0" in cli("report", run).stdout


def test_a_random_sample_gives_an_estimate(cli, config, run):
    other = distinct_run("other", config, psi=0.5)
    cli("votes", "pack", run, other, "--sample", 12, "--out", "pack")
    for folder in (run, other):
        drawn = query(folder, "SELECT id, class, probability FROM sample JOIN flips USING (id)")
        assert [row["probability"] for row in drawn] == [6 / len(candidates(folder))] * 6
        answers = [
            (row["id"], name, row["class"] if n < 4 else "none")
            for n, row in enumerate(drawn)
            for name in "ab"
        ]
        gen_testing.import_votes(folder, file=write(answers))
    found = figures(run, other)
    assert (found["basis"], found["validated"], found["valid"]) == ("sample", 12, 8)
    assert found["arms"][0]["seeds_per_valid"] == pytest.approx(36 / 16)
    assert found["valid_estimate"] == pytest.approx(found["candidates"] * 4 / 6)
    (pair,) = found["comparisons"]
    assert pair["difference"] == pytest.approx(1000 * (16 - len(candidates(other)) * 4 / 6) / 36)
    assert "random sample" in cli("report", run).stdout

    before = {row["id"] for row in query(run, "SELECT id FROM sample")}
    cli("votes", "pack", run, "--sample", 10, "--out", "more")
    assert before < {row["id"] for row in query(run, "SELECT id FROM sample")}


def test_origins_are_never_mixed_and_only_people_find_faults(cli, run):
    cli("votes", "import", run, write(everyone_sees_the_class(run)), "--origin", "model")
    text = cli("report", run).stdout + re.sub(
        r"base64,[^\"]*", "", (run / "report.html").read_text()
    )
    assert "model-labelled" in text
    assert not re.search(r"\d faults?\b|confirmed by people,", text)
    cli("votes", "import", run, write(everyone_sees_the_class(run)[:2]))
    found = figures(run)
    assert (found["vote_origin"], found["valid"], found["uncounted_votes"]) == (
        "person",
        1,
        {"model": 48},
    )
    assert figures(run, origin="model")["valid"] == 24
    with pytest.raises(gen_testing.InputError, match="Choose from: model, person"):
        figures(run, origin="simulated")


CLEAN = "id,validator,answer\n{0},Zoë,dark\n{1},Zoë,none\n{1},bo,unsure\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *((CLEAN.replace(",", separator), "utf-8") for separator in (";", "\t", "|", " , ")),
        (CLEAN.replace("\n", "\r\n,,\r\n"), "utf-8"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        ("Round one, March\n\n" + CLEAN + CLEAN, "utf-8"),
        (
            '"Answer","Note","ID","Validator"\nDARK,"a, b\nc",{0},Zoë\n'
            "None of these,,{1},Zoë\n Unsure ,,images/{1}.png,bo",
            "utf-8",
        ),
        (CLEAN.replace("dark", "0.0") + "{0},bo,\n", "utf-8"),
    ],
    ids=range(13),
)
def test_a_file_reads_alike_however_it_was_saved(run, text, encoding):
    first, second = (row["id"] for row in candidates(run)[:2])
    Path("votes.csv").write_bytes(text.format(first, second).encode(encoding))
    assert gen_testing.import_votes(run, file="votes.csv")["added"] == 3
    assert standing(run) == sorted(
        [(first, "Zoë", "dark"), (second, "Zoë", "none"), (second, "bo", "unsure")]
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("xdeadbeef,bo,dark", "row 3: the id 'xdeadbeef'"),
        (
            "{},bo,drak",
            "row 3: the answer 'drak' is no class, index, none or unsure. Did you mean 'dark'?",
        ),
        ("{},bo,3", "row 3: the answer '3'"),
        ("{},bo,-1", "row 3: the answer '-1'"),
        ("{},,dark", "row 3: it names no validator"),
        ("{},ADA,bright", "row 3: ADA gave the same image another answer in row 2"),
        ("{},Lee, Bo,dark", "row 3: it has more cells"),
        ('{},"bo,dark', "row 3: unexpected end"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(refused, run, row, cause):
    name, before = candidates(run)[0]["id"], snapshot(run)
    assert cause in refused(
        "votes", "import", run, write([(name, "ada", "dark"), [row.format(name)]])
    )
    assert snapshot(run) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"id,who,answer\n", "no column called 'validator'"),
        (b"PK\x03\x04", "workbook"),
        (b"id,validator,answer\n", "no answer"),
    ],
)
def test_a_file_without_votes_is_refused(refused, run, content, cause):
    Path("votes.csv").write_bytes(content)
    assert cause in refused("votes", "import", run, "votes.csv")


def test_a_class_name_comes_before_an_index_or_a_word():
    read = AnswerReader(("1", "007", "None", "a", "A")).read
    assert [read(cell) for cell in ("1", "1.0", "7", "0", "none", "none of these", "A")] == [
        0,
        0,
        1,
        0,
        2,
        -1,
        4,
    ]
    with pytest.raises(gen_testing.InputError, match="could be"):
        AnswerReader(("cat", "Cat")).read("CAT")


def test_a_repeat_changes_nothing_and_a_change_needs_replace(cli, refused, judged):
    before = snapshot(judged)
    assert "0 added, 0 replaced, 49 unchanged" in cli("votes", "import", judged, "votes.csv").stdout
    change = write([(candidates(judged)[0]["id"], name, "dark") for name in ("new", " Ada")])
    assert "row 3: Ada already answered 'middle'" in refused("votes", "import", judged, change)
    assert snapshot(judged) == before
    cli("votes", "import", judged, change, "--replace")
    assert figures(judged)["valid"] == 20
    assert len(query(judged, "SELECT * FROM votes")) == 51  # the old answer is kept


def test_an_export_restores_every_figure_and_keeps_names_as_text(cli, judged, original):
    evil = "=HYPERLINK(1) <img src=x>"
    header = "id,validator,answer,excluded"
    cli(
        "votes",
        "import",
        judged,
        write([(candidates(judged)[9]["id"], evil, 1, "yes")], header=header),
    )
    assert {row["validator"] for row in exported(judged)} == {"ada", "bo", "cy", f"'{evil}"}
    cli("votes", "import", shutil.copytree(original, "copy"), "out.csv")
    before, after = figures(judged), figures("copy")
    for key in ("valid", "cohen_kappa", "validators", "answers", "seeds_per_valid_interval"):
        assert after[key] == before[key]
    assert (after["validators"][0]["name"], after["validators"][0]["excluded"]) == (evil, True)
    assert "<img src=x>" not in Path("copy/report.html").read_text()


def test_a_sheet_can_exclude_a_validator_and_count_them_again(judged):
    for word, validated in (("yes", 1), ("", 1), ("No", 24)):
        row = (candidates(judged)[0]["id"], "bo", "middle", word)
        gen_testing.import_votes(judged, file=write([row], header="id,validator,answer,excluded"))
        assert figures(judged)["validated"] == validated


def test_export_overwrites_nothing_but_an_export(refused, judged):
    assert "did you mean `votes import`" in refused("votes", "export", judged, "votes.csv")
    for file in ("run/candidates.csv", "run/run.db", "run"):
        assert "votes.csv" in refused("votes", "export", judged, file)


def test_a_pack_is_blind_and_comes_back_through_import(cli, refused, run):
    cli("votes", "pack", run, "--out", "pack")
    rows, everything = candidates(run), "".join(str(name) for name in snapshot("pack"))
    everything += Path("pack/answers.csv").read_text() + Path("pack/index.html").read_text()
    assert not [
        row[key] for row in rows for key in ("id", "image", "probe") if row[key] in everything
    ]

    assert 'href="answers.csv"' in everything

    label_of = {
        image.tobytes(): row["class_name"]
        for image, row in zip(saved_images(run), rows, strict=True)
    }
    with Path("pack/answers.csv").open() as file:
        sheet = list(csv.DictReader(file))
    seen = [label_of[np.asarray(Image.open(Path("pack", row["file"]))).tobytes()] for row in sheet]
    assert seen != sorted(seen, reverse=True)
    write([(row["id"], "", answer) for row, answer in zip(sheet, seen, strict=True)])
    for name in ("ada", "bo"):
        cli("votes", "import", run, "votes.csv", "--validator", name)
    assert figures(run)["valid"] == 24
    assert "not empty" in refused("votes", "pack", run, "--out", "pack")


def test_a_second_pack_holds_the_disputes_and_checks(cli, judged):
    packed = cli("votes", "pack", judged, "--out", "pack", "--open", "--checks", "--json")
    assert json.loads(packed.stdout)["images"] == 2 + 1
    write([(path.name, "dee", "none") for path in Path("pack/images").iterdir()])
    cli("votes", "import", judged, "votes.csv")
    found = figures(judged)
    assert [found["validators"][-1][key] for key in ("answers", "checks", "checks_passed")] == [
        2,
        1,
        0,
    ]
    assert (found["validated"], found["disputed"], found["unrecognisable"]) == (24, 1, 2)


def test_identical_images_in_two_runs_are_judged_once(cli, judged, original):
    twin = shutil.copytree(original, "twin")
    query(twin, "UPDATE meta SET value = json_set(value, '$.search.margin', 0.011) WHERE rowid = 1")
    both = figures(judged, twin)
    assert (both["valid"], both["valid_images"], both["agreement_images"]) == (38, 19, 24)
    assert len(exported(judged, twin)) == 49
    cli("votes", "import", judged, twin, "votes.csv")
    assert standing(twin) == standing(judged)


def test_votes_outlast_the_extension_of_a_partial_block(config):
    run = distinct_run("short", config, seeds="0-1")
    gen_testing.import_votes(run, file=write(everyone_sees_the_class(run)))
    assert figures(distinct_run("short", config))["valid"] == 4


def test_runs_of_other_classes_cannot_be_judged_together(refused, run):
    gen_testing.generate("digits", probes="random", seeds=0)
    assert "cannot be judged together" in refused("votes", "pack", run, "digits", "--out", "pack")
