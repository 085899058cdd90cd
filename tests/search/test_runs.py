"""The run folder: resuming, extending, refusing."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import gen_testing
from gen_testing.runs.database import open_store
from gen_testing.utils.locking import lock_folder
from tests.support import forks, planted
from tests.support.helpers import candidates, query, snapshot, write_idx


def derived(run):
    return {name: content for name, content in snapshot(run).items() if name.suffix != ".db"}


def committed_blocks(run):
    try:
        return len(query(run, "SELECT * FROM blocks")) if Path(run, "run.db").exists() else 0
    except sqlite3.OperationalError:
        return 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_the_same_command_resumes_to_the_same_files(cli, config, stop):
    arguments = ["generate", "--config", str(config), "--seeds", "0-31", "--out"]
    process = forks.fork(forks.command, *arguments, "run", log="log")
    while committed_blocks("run") < 2 and process.is_alive():
        time.sleep(0.01)
    os.kill(process.pid, stop)
    process.join()
    assert "Traceback" not in Path("log").read_text()
    assert 2 <= committed_blocks("run") < 8
    if stop == signal.SIGINT:
        assert process.exitcode == 130
        assert len(candidates("run")) == len(
            query("run", "SELECT * FROM flips WHERE failed IS NULL")
        )
    assert "Unfinished" in cli("report", "run", "--out", "early.html").stdout

    kept = query("run", "SELECT * FROM timings")
    cli(*arguments, "run")
    cli(*arguments, "whole")
    assert derived("run") == derived("whole")
    assert query("run", "SELECT * FROM timings")[: len(kept)] == kept


def test_the_thread_count_does_not_change_the_result():
    tables = []
    for threads in ("1", "2"):
        command = [sys.executable, "-m", "gen_testing", "generate", "--probe", "first-flip,guided"]
        environment = os.environ | {"OMP_NUM_THREADS": threads}
        subprocess.run(
            [*command, "--seeds", "0", "--stress", "200", "--out", threads],
            env=environment,
            check=True,
        )
        rows = (query(threads, f"SELECT * FROM {table}") for table in ("flips", "stress"))
        tables.append((candidates(threads), *rows))
    assert tables[0] == tables[1]
    assert tables[0][0]


def test_more_seeds_extend_a_run_and_fewer_lose_nothing(config):
    gen_testing.generate("whole", config=config, probes="first-flip", seeds="0-9,20")
    gen_testing.generate("run", config=config, probes="first-flip", seeds="3-5")
    for seeds in ("20", "0-9", "1"):
        gen_testing.generate("run", seeds=seeds)
    assert derived("run") == derived("whole")


def test_resuming_takes_the_runs_settings_not_the_defaults(config):
    unusual = {"base": str(config), "search": {"ladder": [1, 0.3], "margin": 0.2}}
    gen_testing.generate("whole", config=unusual, probes="first-flip", cutoff=7)
    gen_testing.generate("run", config=unusual, probes="first-flip", cutoff=7, seeds="0-3")
    gen_testing.generate("run", seeds="0-11")
    assert derived("run") == derived("whole")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--psi", "0.6"], "search.schedules is adaptive there, not fixed"),
        (["--probe", "random"], "search.probes is first-flip there, not random"),
        (["--centre", "class"], "centre is global there, not class"),
        (
            ["--cutoff", "6", "--classes", "0"],
            "cutoff is unset there, not 6; search.classes is 0-2",
        ),
        (["--config", "strict.toml"], "probe.first_flip.min_ssim is 0.8 there, not 0.9"),
    ],
)
def test_other_settings_are_refused_by_name(refused, config, flags, named):
    Path("strict.toml").write_text("[probe.first-flip]\nmin_ssim = 0.9")
    gen_testing.generate("run", config=config, probes="first-flip", seeds="0-3")
    before = snapshot("run")
    assert named in refused("generate", "--out", "run", "--seeds", "0-7", *flags)
    assert snapshot("run") == before


def test_spelling_out_the_same_settings_is_no_change(cli, config):
    gen_testing.generate("run", config=config, probes="first-flip", psi=[0.6, 0.8], seeds=0)
    before = snapshot("run")
    same = "--centre", "GLOBAL", "--cutoff", 8, "--classes", "2,0-1", "--psi", "0.80, 0.6"
    cli("generate", "--out", "run", "--schedule", "fixed", *same)
    assert snapshot("run") == before


def test_a_model_may_move_but_not_change(cli, refused, config):
    shutil.copytree(config.parent, "models")
    gen_testing.generate("run", config="models/planted.toml", probes="random", seeds="0-3")
    Path("models").rename("moved")
    assert "does not exist" in refused("generate", "--out", "run")
    cli("generate", "--out", "run", "--config", "moved/planted.toml")

    before = snapshot("run")
    with Path("moved/classifier.onnx").open("ab") as file:
        file.write(b"\x32\x01x")  # adds a docstring
    assert "the classifier is classifier.onnx (SHA-256" in refused("generate", "--out", "run")
    other = "bundled:mnist-generator.safetensors"
    assert "the generator is" in refused("generate", "--out", "run", "--generator", other)
    assert snapshot("run") == before


def test_a_target_keeps_the_shortest_prefix_of_blocks(cli, config):
    flags = {"config": config, "probes": "first-flip"}  # 8 candidates a block
    assert len(candidates(gen_testing.generate("run", target=16, **flags))) == 16
    assert len(candidates(gen_testing.generate("run", target=17, **flags))) == 24
    assert derived("run") == derived(gen_testing.generate("whole", target=24, **flags))
    result = cli("generate", "--out", "run", "--target", 1)
    assert "within 3,000 seeds" in result.stderr
    assert len(candidates("run")) == 24


def test_new_seeds_go_past_a_target_that_is_reached(config):
    flags = {"config": config, "probes": "first-flip"}
    gen_testing.generate("run", target=3, **flags)
    gen_testing.generate("run", seeds="20-21")
    assert derived("run") == derived(gen_testing.generate("whole", seeds="0-3,20-21", **flags))


def test_a_target_gives_up_at_the_stated_limit(cli, config):
    flags = "--config", config, "--probe", "first-flip", "--classes", 1
    result = cli("generate", *flags, "--target", 5, "--seeds", "0-7")
    assert "target of 5 was not reached within the limit of 8 seeds" in result.stdout
    assert "none in 8 seeds" in result.stdout
    assert candidates("runs/planted") == []


def test_lost_files_are_rebuilt_and_a_users_files_left_alone(config):
    run = gen_testing.generate("run", config=config, probes="first-flip", seeds="0-3")
    (run / "candidates/notes.png").write_text("mine")
    before = derived(run)
    first, second = sorted(run.glob("candidates/x*.png"))[:2]
    first.unlink()
    second.write_bytes(b"cut short")
    (run / "candidates.csv").unlink()
    (run / f"candidates/x{'0' * 15}.png").write_text("of a block that was searched again")
    gen_testing.generate("run")
    assert derived(run) == before


def test_a_second_generate_is_kept_out_but_a_report_is_not(cli, refused, config):
    run = gen_testing.generate("run", config=config, probes="random")
    with lock_folder(run, "generate"):
        assert "Another `generate`" in refused("generate", "--out", run)
        cli("report", run)


def test_a_classifier_that_fails_midway_loses_nothing(config):
    class Tiring(planted.Classifier):
        calls_left = 15

        def forward(self, images):
            self.calls_left -= Path("run/run.db").exists()
            return super().forward(images) * (1 if self.calls_left else torch.nan)

    flags = {"config": config, "probes": "first-flip"}
    with pytest.raises(gen_testing.InputError, match="NaN"):
        gen_testing.generate("run", classifier=Tiring(), **flags)
    assert 0 < len(candidates("run")) == 8 * committed_blocks("run") < 24
    for run in ("run", "whole"):
        gen_testing.generate(run, classifier=planted.Classifier(), **flags)
    assert derived("run") == derived("whole")


def test_a_full_disk_keeps_what_was_committed(config):
    gen_testing.generate("run", config=config, probes="first-flip", seeds="0-3")
    limit = Path("run/run.db").stat().st_size + 40_000
    command = "generate", "--out", "run", "--seeds", "0-39"
    process = forks.fork(forks.command_with_file_limit, limit, *command, log="log")
    process.join()
    assert process.exitcode == 2
    assert "Cannot write to run/run.db" in Path("log").read_text()
    assert len(candidates("run")) == 8 * committed_blocks("run") > 0
    assert len(candidates(gen_testing.generate("run"))) == 80


@pytest.mark.parametrize("command", [("generate", "--out"), ("report",), ("sample", "--run")])
def test_a_newer_foreign_or_damaged_record_is_left_alone(refused, config, command):
    record = gen_testing.generate("run", config=config, probes="random") / "run.db"
    content = record.read_bytes()
    query("run", "PRAGMA user_version = 99")
    cases = {"Upgrade": record.read_bytes(), "is empty": b"", "damaged": content[:5000]}
    query("run", "PRAGMA application_id = 1")
    cases["not written by"] = record.read_bytes()
    for cause, content in cases.items():
        record.write_bytes(content)
        assert cause in refused(*command, "run")
        assert record.read_bytes() == content


def test_a_folder_with_someone_elses_files_is_not_overwritten(refused, config):
    Path("candidates.csv").write_text("for the job opening")
    assert "would be overwritten" in refused("generate", "--config", config, "--out", ".")
    assert Path("candidates.csv").read_text() == "for the job opening"


def test_a_run_holds_plain_examples_of_every_class(config):
    run = gen_testing.generate("run", config=config, probes="random", classes=0)
    examples = query(run, "SELECT * FROM examples")
    roles = {(label, role) for label in range(3) for role in ("example", "practice", "check")}
    assert {(example["class"], example["role"]) for example in examples} == roles
    with open_store(run) as store:
        for example in examples:
            assert abs(store.pixels(example["image"]).mean() - planted.LEVELS[example["class"]]) < 5


def test_examples_are_real_if_the_config_names_data(config, tmp_path):
    labels, levels = np.arange(90) % 3, np.array(planted.LEVELS)
    write_idx(tmp_path / "real", np.ones((90, 20, 20)) * levels[labels, None, None], labels)
    with_data = {"base": str(config), "data": {"path": "real"}}
    with open_store(gen_testing.generate("run", config=with_data, probes="random")) as store:
        examples = store.rows("SELECT * FROM examples")
        found = {
            (row["class"], store.pixels(row["image"]).max(), row["origin"]) for row in examples
        }
    assert found == {(label, levels[label], "real") for label in range(3)}


def test_a_run_names_its_models_and_versions(config):
    run = gen_testing.generate("run", config=config, probes="random")
    meta = {row["key"]: json.loads(row["value"]) for row in query(run, "SELECT * FROM meta")}
    assert meta["versions"]["torch"] in torch.__version__
    assert {len(model["sha256"]) for model in meta["models"].values()} == {64}
    assert meta["settings"]["classifier"]["outputs"] == "logits"


def test_resuming_with_other_kernels_is_pointed_out(cli, config, compiler, monkeypatch):
    flags = "generate", "--config", config, "--probe", "random", "--out", "run"
    monkeypatch.setenv("GEN_TESTING_KERNELS", "compiled")
    cli(*flags, "--seeds", 0)
    assert "began on" not in cli(*flags, "--seeds", 1).stderr
    monkeypatch.setenv("GEN_TESTING_KERNELS", "pytorch")
    assert "and goes on with PyTorch" in cli(*flags, "--seeds", 2).stderr


def test_the_same_command_resumes_if_it_states_the_generators_own_size(config):
    flags = {"config": config, "probes": "random", "size": planted.SIZE}
    gen_testing.generate("run", seeds="0", **flags)
    gen_testing.generate("run", seeds="1", **flags)
    assert str(gen_testing.open_run("run").settings.search.seeds) == "0-1"
