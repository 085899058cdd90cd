"""Workers and Ray: the same files as one process, whatever happens to them."""

import inspect
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gen_testing
from gen_testing.runs.rows import BlockRows
from gen_testing.search.blocks import split_into_blocks
from gen_testing.search.engines import payload, pool
from gen_testing.search.engines.local import visible_gpus, worker_environment
from gen_testing.search.engines.ray_cluster import loopback_only
from gen_testing.training.networks import lenet
from gen_testing.utils.ranges import Ranges
from tests.support import forks, kills, planted
from tests.support.helpers import candidates, start
from tests.support.jobs import create_job
from tests.support.planted import PROBES

EVERY_PROBE = "--probe", ",".join(PROBES), "--stress", 30
OUTWARD = "probe.first_flip_outward.ladder = [2, 3]"


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.usefixtures("forked_workers")
def test_workers_give_a_study_the_same_files_for_every_probe(cli, refereed):
    Path("s.toml").write_text(
        f"study.datasets = ['{refereed}']\nsearch.probes = {list(PROBES)}\n{OUTWARD}"
    )
    cli("study", "s.toml", "--seeds", "0-1", "--out", "here")
    shutil.copytree("here", "workers")
    cli("study", "s.toml", "--seeds", "0-13", "--out", "here")
    cli("study", "s.toml", "--seeds", "0-13", "--out", "workers", "--workers", 2)
    assert {row["probe"] for row in candidates("here/refereed")} == set(PROBES)
    here, workers = (kills.contents(f"{name}/refereed") for name in ("here", "workers"))
    assert here == workers


def test_a_worker_with_one_thread_finds_what_two_threads_do_in_a_live_network(monkeypatch):
    """With the bundled generator and referee, on which rounding would show."""
    torch.manual_seed(0)
    network = lenet(1, 28, 10, 0)
    drawn = gen_testing.sample(seeds="0-19")
    images, labels = torch.tensor(drawn["images"])[:, None] / 255, torch.tensor(drawn["classes"])
    adam = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(25):
        adam.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        adam.step()
    flags = {"classifier": network, "probes": "first-flip,guided", "seeds": "0-1", "quiet": True}
    before = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(2)
    try:
        runs = [gen_testing.generate(str(n), workers=n, stress=0, **flags) for n in (None, 1)]
    finally:
        torch.set_num_threads(before)
    assert candidates(runs[0]) == candidates(runs[1]) != []


UNLUCKY = """
import ctypes, os, signal
from pathlib import Path
from tests.support import planted

class Model(planted.Classifier):
    calls = 0

    def forward(self, images):
        self.calls += 1
        if self.calls == self.lasts:
            {0: self.be_killed, 1: self.hold_the_lock}[self.life]()
        return super().forward(images)

    def be_killed(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def hold_the_lock(self):
        ctypes.PyDLL(None).sleep(1000)

def model():
    made, is_worker = Model(), "OMP_NUM_THREADS" in os.environ
    made.life = len(list(Path().glob("life-*")))
    made.lasts = [25, 5][made.life] if is_worker else 0
    if is_worker:
        Path(f"life-{made.life}").touch()
    return made
"""


def test_a_lost_worker_is_replaced_until_one_block_has_cost_too_many(cli, config, monkeypatch):
    monkeypatch.setattr(pool, "TRIES", 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    Path("unlucky.py").write_text(UNLUCKY)
    flags = "--config", config, "--classifier", "unlucky.py:model", "--probe", "first-flip"
    said = cli("generate", *flags, "--workers", 1, "--timeout", 0.5, "--out", "run", code=2).stderr
    assert "A worker was lost (it was killed, as the system does when memory runs out)" in said
    assert "2 workers were lost on the seeds 4-7 (the classifier gave no answer within 0.5" in said
    assert len(candidates("run")) == 8
    for out in ("run", "whole"):
        cli("generate", *flags, "--out", out)
    assert candidates("run") == candidates("whole")


def test_workers_end_with_a_command_that_is_killed(config):
    flags = "--config", config, "--seeds", "0-99999", "--workers", 2, "--out", "run"
    process = forks.fork(forks.command, "generate", *flags, log="log")
    while len(workers := psutil.Process(process.pid).children()) < 2:
        time.sleep(0.02)
    process.kill()
    deadline = time.monotonic() + 60
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)


# Its code is in two files and its weights in a third. In a worker it waits midway, for the gate.
GATED = """
import os, time, torch
from pathlib import Path
from neighbour import Base

class Model(Base):
    def __init__(self):
        super().__init__()
        self.scale = float(Path(__file__).with_name("scale.txt").read_text())
        self.home, self.gate, self.calls = os.getpid(), Path("gate").absolute(), 0

    def forward(self, images):
        self.calls += os.getpid() != self.home
        if self.calls == {calls}:
            (self.gate / str(os.getpid())).touch()
            while not (self.gate / "open").exists():
                time.sleep(0.02)
        return super().forward(images) * self.scale
"""


@pytest.fixture
def ray_home(monkeypatch):
    # A short path, for its sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        yield


@pytest.fixture
def two_nodes(ray_home):
    from ray.cluster_utils import Cluster

    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    small = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
    with loopback_only():
        cluster = Cluster()
        try:
            cluster.add_node(**small, include_dashboard=False, _system_config=quick)
            yield cluster, lambda: cluster.add_node(**small)
        finally:
            cluster.shutdown()


def test_a_cluster_needs_no_shared_disk_and_outlives_a_node(cli, refereed, two_nodes):
    cluster, add_node = two_nodes
    assert cluster.address.startswith("127.0.0.1:")
    shutil.copytree(refereed.parent, "models")
    Path("gate").mkdir()
    Path("models/scale.txt").write_text("1.5")
    Path("models/neighbour.py").write_text(
        f"import torch\nfrom torch import nn\nDARK_EDGE, BRIGHT_EDGE, GLARE = 85, 190, 203\n"
        f"{inspect.getsource(planted.Classifier)}\nBase = Classifier"
    )
    Path("models/model.py").write_text(GATED.format(calls=100))
    flags = "--config", "models/refereed.toml", "--classifier", "models/model.py:Model"
    flags += *EVERY_PROBE, "--seeds", "0-15"
    cli("generate", *flags, "--out", "here")

    with start("generate", *flags, "--out", "run", "--ray", cluster.address) as process:
        try:
            wait_for(Path("run/run.db").exists, process)
            shutil.rmtree("models")
            second = add_node()  # only now, or an older Ray may attach the command itself to it
            wait_for(lambda: len(list(Path("gate").iterdir())) == 2, process)
            cluster.remove_node(second, allow_graceful=False)
            Path("gate/open").touch()
            said = process.communicate(timeout=180)[1]
        finally:
            process.kill()
    assert process.returncode == 0, said
    assert "A worker was lost" in said
    assert kills.contents("run") == kills.contents("here")


def test_a_local_cluster_listens_on_loopback_and_stops_at_the_target(cli, config, ray_home):
    flags = "--config", config, "--probe", "first-flip", "--target", 20
    hosts, commands, started = set(), set(), set()
    with start(
        "generate", *flags, "--ray", "local", "--workers", 1, "--out", "run", stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    started.add(child)
                    commands.add(" ".join(child.cmdline()))
                    hosts |= {c.laddr.ip for c in child.net_connections() if c.status == "LISTEN"}
            time.sleep(0.5)
        assert process.returncode == 0, process.stderr.read()
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert not any("UsageStats" in command or "dashboard.py" in command for command in commands)
    cli("generate", *flags, "--out", "here")
    assert kills.contents("run") == kills.contents("here")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--workers", 0), "Choose 1-"),
        (("--workers", 10**6), "Choose 1-"),
        (("--ray", "LOCAL", "--workers", 4000), "Choose 1-"),
        (("--timeout", -1), "or 0 for none"),
        (("--timeout", "nan"), "or 0 for none"),
        (("--ray", "head"), "is no address"),
        (("--ray", ""), "is no address"),
    ],
)
def test_bad_flags_are_refused_before_any_work(refused, flags, cause):
    assert cause in refused("generate", *flags)
    assert not Path("runs").exists()


def test_a_cluster_that_does_not_answer_is_named_at_once(refused):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))  # and it does not listen
        assert "No Ray cluster answers" in refused(
            "generate", "--ray", "{}:{}".format(*own.getsockname())
        )


def test_a_model_that_cannot_travel_is_refused_before_the_run_is_made(config):
    lock = threading.Lock()

    def model(images):
        with lock:
            return planted.Classifier()(images)

    with pytest.raises(gen_testing.InputError, match="cannot be sent to a worker"):
        gen_testing.generate("run", config=config, classifier=model, workers=2)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "name", ["generator.safetensors", "classifier.onnx", "referee.safetensors"]
)
def test_a_worker_notices_a_model_that_changed_after_the_preflight(refereed, name):
    shutil.copytree(refereed.parent, "models")
    plan = create_job("models/refereed.toml")
    content = Path("models", name).read_bytes()
    changed = (
        content + b"\x32\x01x" if name.endswith("onnx") else content[:-4] + b"\1" + content[-3:]
    )
    Path("models", name).write_bytes(changed)
    with pytest.raises(gen_testing.InputError, match=f"another {name.partition('.')[0]}"):
        payload.unpack(payload.pack(plan, leaves_machine=True), "cpu")


def test_workers_take_the_visible_gpus_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab")
    gpus = [worker_environment(n, "1", visible_gpus(2))["CUDA_VISIBLE_DEVICES"] for n in range(3)]
    assert gpus == ["3", "GPU-ab", "3"]
    assert worker_environment(0, "2", []) == {"OMP_NUM_THREADS": "2"}


class FlakyWorker:
    """Stands in for a worker, to try the pool under many orders of events."""

    def __init__(self, rng, losses, bad):
        self.rng, self.losses, self.bad = rng, losses, bad

    def start(self):
        return "host", "kernels"

    def search(self, block):
        time.sleep(self.rng.choice((0, 0, 0.002)))
        if block.number == self.bad:
            raise gen_testing.InputError("bad")
        if self.rng.random() < 0.2:
            self.losses.append(block.number)
            is_last = self.losses.count(block.number) >= pool.TRIES
            raise (pool.NodeLostError if is_last else pool.WorkerLostError)("unlucky")
        return BlockRows(block, {}, {}, 0)

    def interrupt(self):
        pass

    close = interrupt


@settings(max_examples=30)
@given(st.integers(1, 5), st.integers(1, 40), st.integers(0, 80), st.integers(0, 999))
def test_blocks_come_in_order_up_to_an_error_and_few_are_in_flight(size, count, bad, seed):
    rng, losses, taken, given_out = random.Random(seed), [], [], []

    def blocks():
        for block in split_into_blocks(Ranges.parse(range(count)), 1):
            given_out.append(block)
            assert len(given_out) - len(taken) <= pool.AHEAD * size
            yield block

    threads = threading.active_count()
    with suppress(gen_testing.InputError):
        for batch in pool.Pool(lambda _: FlakyWorker(rng, losses, bad), lambda: size, None).results(
            blocks()
        ):
            taken += [rows.block.number for rows in batch]
    assert taken == list(range(min(count, bad)))
    assert threading.active_count() <= threads
