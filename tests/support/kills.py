"""Kills commands at random moments, restarts them, and compares with an undisturbed result.

    python -m tests.support.kills --kills 200

The commands are forked after the imports, so the kills fall within their work. Trainings save, and
searches write their files, far more often than they usually would.
"""

import argparse
import hashlib
import http.client
import json
import os
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import gen_testing
from gen_testing.runs.votes import Item
from tests.support import forks, planted
from tests.support.helpers import candidates, query, snapshot, write_idx
from tests.support.planted import PROBES
from tests.training.test_training import TINY, bars

_COLUMNS_WITHOUT_TIMES = {
    "timings": "block, arm",
    # A vote's number differs after a kill between the commits of two runs. Its turn must not.
    "votes": "image, lap, validator, origin, answer, round, "
    "row_number() OVER (PARTITION BY image ORDER BY at, vote)",
}
_KILLS_A_TRIAL = 3  # at most: restarts are killed too


def _run_with_frequent_saves(*arguments):
    from gen_testing.search import runner
    from stylegan2_ada import training_loop

    training_loop._SAVE_SECONDS = runner._FILES_SECONDS = 0
    forks.command(*arguments)


def contents(folder):
    """Every file's hash, and of a record its rows apart from their times."""
    found = {}
    for name, content in snapshot(folder).items():
        if name.name == "run.db":
            run = Path(folder, name).parent
            assert query(run, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
            for table in query(run, "SELECT name FROM sqlite_master WHERE type = 'table'"):
                rows = query(
                    run,
                    "SELECT {} FROM {name}".format(
                        _COLUMNS_WITHOUT_TIMES.get(table["name"], "*"), **table
                    ),
                )
                found[f"{name}:{table['name']}"] = sorted(map(repr, rows))
        elif name.name != "run.db-journal":  # one that a kill left empty stays until the next write
            found[str(name)] = hashlib.sha256(content).hexdigest()
    return found


def answers(run, file, answer):
    rows = [f"{r['id']},{who},{answer(r)}" for r in candidates(run) for who in ("a", "b")]
    Path(file).write_text("\n".join(["id,validator,answer", *rows]))


# Each of these fills the folder in which its command starts, and returns the command.


def generate(start, config):
    """It extends a run that ends in a partial block."""
    gen_testing.generate(start / "run", config=config, probes=list(PROBES), seeds="0-1", quiet=True)
    return "generate", "--out", "run", "--seeds", "0-11"


def generate_anew(start, config):
    return "generate", "--config", config, "--probe", "first-flip", "--target", 200, "--out", "run"


def generate_in_workers(start, config):
    flags = "--probe", "first-flip", "--seeds", "0-599", "--workers", 2
    return "generate", "--config", config, *flags, "--out", "run"


def _training(start, network, *flags):
    write_idx(start / "bars", *bars())
    train_config = "".join(f"{key} = {value}\n" for key, value in TINY.items())
    (start / "c.toml").write_text(f"train.referee.width = 2\n[train.generator]\n{train_config}")
    return "train", network, "--config", "c.toml", "--data", "bars", "--out", "out", *flags


def train_generator(start, _):
    return _training(start, "generator", "--kimg", 0.9)


def train_classifier(start, _):
    return _training(start, "classifier", "--epochs", 8, "--checkpoints", 8)


def train_referee(start, _):
    return _training(start, "referee", "--epochs", 8)


def votes_import(start, config):
    """Into two runs that share images."""
    planted.distinct_run(start / "a", config, seeds="0-99")
    planted.distinct_run(start / "b", config, seeds="50-149")
    rows = {r["image"]: r for run in "ab" for r in candidates(start / run)}.values()
    lines = [f"{r['id']},v{who},{r['class']}" for r in rows for who in range(6)]
    (start / "votes.csv").write_text("\n".join(["id,validator,answer", *lines]))
    return "votes", "import", "a", "b", "votes.csv"


def export(start, config):
    """Over an earlier suite, of which people have since rejected or relabelled a part."""
    run = planted.distinct_run(start / "run", config, seeds="0-149")
    gen_testing.export(run, out=start / "suite", include="all")
    kinds = ("none", "0", "1", "2")
    answers(run, start / "votes.csv", lambda row: kinds[int(row["image"][1:], 16) % 4])
    gen_testing.import_votes(run, file=start / "votes.csv")
    return "export", "run", "--out", "suite", "--relabelled"


def export_anew(start, config):
    planted.distinct_run(start / "run", config, seeds="0-299")
    return "export", "run", "--out", "suite", "--include", "all"


def panel(start, config):
    planted.distinct_run(start / "run", config, seeds="0-299")
    return "annotate", "run", "--port", 0, "--json", "--origin", "simulated", "--validators", 100


# With each one's share of the kills.
SCENARIOS = {
    generate: 5,
    generate_anew: 4,
    generate_in_workers: 1,
    train_generator: 2,
    train_classifier: 4,
    train_referee: 2,
    votes_import: 8,
    export: 5,
    export_anew: 3,
    panel: 6,
}


def kill(scenario, config, scratch, kills, seed=0):
    """Raises AssertionError where a result differs."""
    start, work, log = (Path(scratch, name).absolute() for name in ("start", "work", "log"))
    start.mkdir()
    command, rng = scenario(start, config), random.Random(f"{scenario.__name__} {seed}")

    def launch():
        return forks.fork(_run_with_frequent_saves, *command, folder=work, log=log)

    def reset():
        shutil.rmtree(work, ignore_errors=True)
        shutil.copytree(start, work)

    def finish(process):
        process.join()
        assert process.exitcode == 0, log.read_text()

    reset()
    if scenario is panel:
        _kill_panel(launch, work / "run", log, kills, rng)
        return
    process, began = launch(), time.monotonic()
    finish(process)
    seconds, wanted = time.monotonic() - began, contents(work)
    while kills > 0:
        reset()
        for _ in range(min(rng.randint(1, _KILLS_A_TRIAL), kills)):
            (process := launch()).join(rng.uniform(0, seconds))
            process.kill()
            process.join()
            if process.exitcode >= 0:  # it was done by then
                finish(process)
                break
            kills -= 1
        else:
            finish(launch())
        found = contents(work)
        assert not (
            odd := {k for k in found.keys() | wanted.keys() if found.get(k) != wanted.get(k)}
        ), odd


def _kill_panel(launch, run, log, kills, rng):
    """Three validators answer, and repeat after the restart what got no reply."""
    acknowledged, unanswered = Counter(), {}

    def validate(address, name, own_rng, only_repeat):
        connection = http.client.HTTPConnection(address, timeout=60)

        def call(route, **values):
            body = json.dumps({"name": name} | values)
            connection.request(
                "POST", f"/panel/{route}", body, {"Content-Type": "application/json"}
            )
            return json.loads(connection.getresponse().read())

        with suppress(OSError, http.client.HTTPException):
            turn = call("next")
            while name in unanswered or (turn["id"] and not only_repeat):
                blind, answer = unanswered.setdefault(name, (turn["id"], own_rng.randrange(3)))
                turn = call("answer", id=blind, answer=answer)
                assert not turn["stale"]
                acknowledged[name, *unanswered.pop(name)] += 1
        connection.close()

    def stored():
        rows = query(run, "SELECT * FROM votes")
        return Counter(
            (r["validator"], Item(r["image"], r["lap"]).blind_id, r["answer"]) for r in rows
        )

    for left in range(kills, -1, -1):
        log.write_text("")
        process = launch()
        while "}" not in (output := log.read_text()):
            assert process.is_alive(), output
            time.sleep(0.01)
        address = urlsplit(
            json.loads(output[output.index("{") : output.index("}") + 1])["url"]
        ).netloc
        names = {*unanswered, *(f"simulated {left // 2} {number}" for number in range(3))}
        threads = [
            threading.Thread(target=validate, args=(address, name, random.Random(name), not left))
            for name in sorted(names)
        ]
        for thread in threads:
            thread.start()
        if left:
            time.sleep(rng.uniform(0.1, 0.7))
            process.kill()
        for thread in threads:
            thread.join()
        process.kill()
        process.join()
        assert not acknowledged - stored(), "an acknowledged vote is missing"
    assert not unanswered
    assert stored() == acknowledged != Counter()
    assert set(acknowledged.values()) == {1}
    print(f"{acknowledged.total():,} votes were acknowledged, and each is stored once.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=", ".join(s.__name__ for s in SCENARIOS))
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, failures = parser.parse_args(), 0
    chosen = {s: n for s, n in SCENARIOS.items() if s.__name__ in options.only or not options.only}
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as models:
        config = planted.write_referee(planted.write_models(Path(models)))
        for scenario, share in chosen.items():
            kills = -(-options.kills * share // sum(chosen.values()))
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    kill(scenario, config, scratch, kills, options.seed)
                    print(f"{scenario.__name__}: equal after {kills} kills", flush=True)
                except AssertionError as error:
                    failures += 1
                    print(f"{scenario.__name__}: FAILED: {str(error)[-600:]}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    from tests.support.kills import (
        main,  # under its own name, by which the forks find its functions
    )

    sys.exit(main())
