import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn

import gen_testing
from gen_testing.analysis.crosschecking import mutant_search, oracles, runtimes
from gen_testing.analysis.crosschecking.mutation import RULES, mutate
from gen_testing.analysis.crosschecking.oracles import Outputs
from gen_testing.classifiers.onnx_graph import Graph
from gen_testing.training.networks import resnet, to_onnx
from gen_testing.utils.model_files import locate
from tests.support import wrong_runtimes
from tests.support.helpers import candidates, snapshot, with_gradients
from tests.support.keras_models import lenet1

LENET = locate("bundled:mnist-classifier.onnx")
HONEST = ["onnxruntime", "onnxruntime-plain"]


@pytest.fixture
def plant(monkeypatch, digits_run):
    def check(name, **flags):
        monkeypatch.setitem(runtimes.RUNTIMES, "planted", getattr(wrong_runtimes, name))
        return gen_testing.crosscheck(digits_run, runtimes=["planted", *HONEST], **flags)

    return check


def reproduces(finding):
    done = subprocess.run([sys.executable, finding["script"]], capture_output=True, text=True)
    assert "Running planted" in done.stdout or "Largest" in done.stdout, done.stderr
    assert "Traceback" not in done.stderr
    return done.returncode != 0


def test_the_worked_examples():
    first, second, label = (
        np.array([[0.8, 0.15, 0.05]]),
        np.array([[0.3, 0.6, 0.1]]),
        np.zeros(1, int),
    )
    assert oracles.d_mad(first, second, label) == pytest.approx(5 / 9)
    assert oracles.d_class(first, second, label) == 8
    assert oracles.d_mad(np.eye(3)[:1], np.eye(3)[:1], label) == 0
    rates = oracles.change_rates(
        {"a": 1e-6, "b": 1e-3, "c": 2e-3}, {"a": [], "b": ["a"], "c": ["b"]}
    )
    assert list(rates.values()) == pytest.approx([10, 908.18, 0.9999], rel=1e-4)
    assert mutant_search.parent_probabilities([0, 1, 3]) == pytest.approx([4 / 7, 2 / 7, 1 / 7])
    assert (mutant_search.acceptance(1, 4), mutant_search.acceptance(4, 1)) == (
        pytest.approx(0.778688),
        1,
    )


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize(
    "pair", [([1 - 1e-7, 1e-7], [1 - 1e-9, 1e-9]), ([0.5001, 0.4999], [0.4999, 0.5001])]
)
def test_lemons_limits_alone_would_take_rounding_for_a_fault(pair, is_copy):
    first, second = (Outputs(np.log([p]), np.array([p])) for p in pair)
    differences = oracles.compare(first, second, np.zeros(1, int), is_copy=is_copy)
    assert differences.mad > oracles.MAD_LIMIT or differences.ranks >= oracles.CLASS_LIMIT
    assert not differences.is_inconsistent


@pytest.mark.usefixtures("forked_workers")
def test_five_real_runtimes_agree_and_the_run_is_untouched(cli, compiler, digits_run):
    before = snapshot(digits_run)
    found = json.loads(cli("crosscheck", digits_run, "--json").stdout)
    assert [row["status"] for row in found["runtimes"]] == ["ok"] * 5
    assert (found["findings"], found["sometimes_misread"]) == ([], [])
    assert found["always_misread"] == found["images"] == len(candidates(digits_run)) > 10
    assert 0 < max(pair["difference"] for pair in found["pairs"]) < 1e-4
    assert before.items() < snapshot(digits_run).items()


def test_mere_rounding_is_no_finding(plant):
    found = plant("rounding", mutants=15)
    assert found["ok"] and found["mutants"]["made"] == 15
    assert found["pairs"][0]["d_mad"] > 0


@pytest.mark.parametrize(
    ("fault", "kind", "layer", "alone"),
    [
        ("averaging", "inconsistency", "/5/MaxPool", True),
        ("fusing", "inconsistency", "/8/Relu", False),
        ("rooting", "nan", "/8/Relu", True),
        ("crashing", "crash", "/6/Flatten", True),
        ("hanging", "hang", "/7/Gemm", True),
    ],
)
def test_a_planted_fault_is_found_located_and_reproduced(request, plant, fault, kind, layer, alone):
    if kind not in ("crash", "hang"):
        request.getfixturevalue("forked_workers")
    result = plant(fault, timeout=2 if fault == "hanging" else 60)
    (finding,) = result["findings"]
    assert not result["ok"]
    assert [finding[key] for key in ("runtime", "kind", "layer", "alone")] == [
        "planted",
        kind,
        layer,
        alone,
    ]
    assert reproduces(finding)
    if fault == "averaging":
        assert {tuple(fault["runtimes"]) for fault in result["sometimes_misread"]} == {
            tuple(HONEST)
        }
        assert result["always_misread"] + len(result["sometimes_misread"]) == result["images"]


@pytest.mark.usefixtures("forked_workers")
def test_a_script_imports_only_a_public_name_of_ours(monkeypatch, digits_run):
    monkeypatch.setitem(runtimes.RUNTIMES, "planted", wrong_runtimes.averaging)
    (finding,) = gen_testing.crosscheck(digits_run, runtimes="pytorch,planted")["findings"]
    lines = Path(finding["script"]).read_text().splitlines()
    assert [line for line in lines if "gen_testing" in line] == [
        "from gen_testing import load_runner"
    ]
    assert reproduces(finding)


@pytest.mark.usefixtures("forked_workers")
def test_findings_reach_the_report_and_give_way_to_a_later_check(plant, digits_run, cli):
    (finding,) = plant("averaging")["findings"]
    page = Path(gen_testing.report(digits_run)["page"]).read_text()
    assert "from the layer /5/MaxPool (MaxPool)" in page
    assert (
        "python " in cli("crosscheck", digits_run, "--runtime=onnxruntime,planted", code=1).stdout
    )
    cli("crosscheck", digits_run, "--runtime", ",".join(HONEST))
    assert not Path(finding["script"]).exists()


@pytest.mark.usefixtures("forked_workers")
def test_mutants_find_a_fault_in_an_operator_that_the_model_lacks(plant):
    result = plant("without_sigmoids", mutants=40)
    blamed = {(finding["runtime"], finding["operator"]) for finding in result["findings"]}
    assert set() < blamed <= {("planted", "Tanh"), ("planted", "Sigmoid")}
    finding = result["findings"][0]
    assert finding["mutations"] and reproduces(finding)
    assert result["mutants"]["best_acc"] > 100 * result["mutants"]["original_acc"]


def models(shared):
    torch.manual_seed(0)
    yield LENET.read_bytes(), (3, 1, 28, 28)
    yield to_onnx(resnet(3, 16, 5, 0.1, 4).eval(), 3, 16), (3, 3, 16, 16)
    yield (shared / "classifiers/mnist_cntk.onnx").read_bytes(), (1, 1, 28, 28)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_gives_a_valid_other_model_that_pytorch_runs_alike(shared, rule):
    for content, shape in models(shared):
        graph, batch = (
            Graph.read(content, None, shape),
            np.random.RandomState(0).rand(*shape).astype("f"),
        )
        before, original = graph.content, runtimes.onnxruntime_plain(content)(batch)[0]
        np.testing.assert_allclose(runtimes.pytorch(before)(batch)[0], original, atol=1e-4)
        changes = []
        for seed in range(6):
            mutant = mutate(graph, rule, rng := np.random.RandomState(seed))
            if mutant is None:  # no two layers of this LeNet have the same shapes
                assert (rule, content) == ("LS", LENET.read_bytes())
                mutant = mutate(mutate(graph, "LA", rng), "MLA", rng)
            onnx.checker.check_model(mutant.model, full_check=True)
            assert mutant.content != before
            assert mutant.layers[-1].op_type == graph.layers[-1].op_type
            found, expected = (
                run(mutant.content)(batch)[0]
                for run in (runtimes.pytorch, runtimes.onnxruntime_plain)
            )
            np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)
            changes.append(np.abs(found - original).max())
        assert max(changes) > 1e-4 or rule == "LC"  # twice a Relu is a Relu
        assert graph.content == before


def test_neuron_rules_change_three_tenths_of_one_layer():
    graph = Graph.read(LENET.read_bytes(), None, (1, 1, 28, 28))
    for rule, factor in (("NAI", -1), ("NEB", 0)):
        mutant = mutate(graph, rule, np.random.RandomState(0))
        ((old, new),) = [
            pair for pair in zip(graph.layers, mutant.layers, strict=True) if pair[0] != pair[1]
        ]
        bias, changed = graph.array(old.input[2]), mutant.array(new.input[2])
        rows = bias != changed
        assert rows.sum() == round(0.3 * len(bias))
        assert np.array_equal(
            mutant.array(new.input[1])[rows], factor * graph.array(old.input[1])[rows]
        )


@pytest.mark.usefixtures("forked_workers")
def test_a_copy_is_judged_by_lemons_limits_and_its_broken_layer_named(digits_run):
    quantize_dynamic(
        LENET, "int8.onnx", weight_type=QuantType.QUInt8, op_types_to_quantize=["MatMul"]
    )
    broken = onnx.load(LENET)
    weight = next(tensor for tensor in broken.graph.initializer if tensor.name == "3.weight")
    weight.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight)[:, :, ::-1], weight.name)
    )
    onnx.save(broken, "broken.onnx")
    found = gen_testing.crosscheck(
        digits_run, against=["int8.onnx", "broken.onnx"], runtimes="onnxruntime"
    )
    by_copy = {finding["runtime"]: finding for finding in found["findings"]}
    assert by_copy["copy broken.onnx"]["layer"] == "/3/Conv"
    assert reproduces(by_copy["copy broken.onnx"])
    assert 1e-3 < found["pairs"][0]["difference"] < 0.5
    assert "copy int8.onnx" not in by_copy or by_copy["copy int8.onnx"]["d_class"] >= 8


class Untraceable(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = with_gradients(LENET)

    def forward(self, x):
        return self.inner(torch.special.bessel_j0(0 * x) * x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", ["live", "torchscript", "export", "keras"])
@pytest.mark.usefixtures("forked_workers")
def test_torch_and_keras_models_are_compared_with_their_own_export(shared, digits_run, form):
    model = with_gradients(LENET)
    if form == "torchscript":
        if not hasattr(torch.jit, "script"):
            pytest.skip("this torch has no TorchScript")
        torch.jit.script(model).save(model := "model.ts")
    elif form == "export":
        torch.export.save(
            torch.export.export(model, (torch.zeros(4, 1, 28, 28),)), model := "model.pt2"
        )
    elif form == "keras":
        model = "model.keras"
        lenet1(shared).save(model)
    gen_testing.export(digits_run, out="suite", include="all")
    found = gen_testing.crosscheck("suite", model, runtimes="pytorch,onnxruntime")
    assert [(row["name"], row["status"]) for row in found["runtimes"]] == [
        ("pytorch", "ok"),
        ("onnxruntime", "ok"),
    ]
    assert found["ok"] and Path("crosscheck/result.json").exists()


def test_what_cannot_be_checked_is_refused_with_the_cause(digits_run, refused, monkeypatch):
    with pytest.raises(gen_testing.InputError, match="cannot be traced to ONNX"):
        gen_testing.crosscheck(digits_run, Untraceable(), runtimes="pytorch,onnxruntime")
    assert "Did you mean 'openvino'" in refused("crosscheck", digits_run, "--runtime", "openvinoo")
    Path("net.py").write_text(
        "from torch import nn\ndef net(): return nn.Sequential(nn.Flatten(), nn.Linear(784, 10))"
    )
    assert "has other weights" in refused("crosscheck", digits_run, "--classifier=net.py:net")
    Path("result.json").write_text("{}")
    assert "would be lost" in refused("crosscheck", digits_run, "--out=.")
    assert "neither a run nor a suite" in refused("crosscheck", ".")
    assert "Fewer than two" in refused("crosscheck", digits_run, "--runtime", "onnxruntime")
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert "extra 'openvino'" in refused("crosscheck", digits_run, "--runtime", "openvino")
