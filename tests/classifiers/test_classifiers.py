"""Every kind of classifier gives the probabilities of the network inside it."""

import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

import gen_testing
from gen_testing import InputError
from gen_testing.classifiers.labels import pool_labels
from gen_testing.training.networks import lenet, to_onnx
from tests.support import planted
from tests.support.helpers import accuracy, candidates, classifier_of, read_dataset

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
PIXELS = np.random.RandomState(0).randint(0, 256, (7, 8, 8, 3), dtype=np.uint8)
PLAIN = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = lenet(3, 8, 4, dropout=0.5).eval().requires_grad_(False)
    network[-1].weight *= 30
    return network


class Around(nn.Module):
    def __init__(self, network, function):
        super().__init__()
        self.network, self.function = network, function

    def forward(self, images):
        return self.function(self.network, images)


def check(model, network, images=PLAIN, pixels=PIXELS, **options):
    classifier, wanted = classifier_of(model, 4, pixels, **options), network(images).softmax(dim=1)
    np.testing.assert_allclose(classifier.probabilities(pixels), wanted, atol=1e-5)
    np.testing.assert_allclose(classifier.probabilities(pixels[:1]), wanted[:1], atol=1e-5)
    return classifier


def as_onnx(model, example, free=True):
    axes = {"x": {0: "batch"}} if free else None
    torch.onnx.export(
        model.eval(), (example,), "m", input_names=["x"], dynamic_axes=axes, dynamo=False
    )
    return "m"


def as_export(model, example, free=True):
    shapes = [{0: torch.export.Dim.AUTO}] if free else None
    torch.export.save(torch.export.export(model.eval(), (example,), dynamic_shapes=shapes), "m.pt2")
    return "m.pt2"


def as_script(model, example, free=True):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no TorchScript")
    torch.jit.trace(model.eval(), example, strict=False).save("m.pt")
    return "m.pt"


def as_live(model, example, free=True):
    return model


# What the model takes, and how it gets from there to 0-1 NCHW and back from logits.
VARIANTS = {
    "plain": (PLAIN, lambda net, x: net(x)),
    "nhwc": (PLAIN.permute(0, 2, 3, 1).contiguous(), lambda net, x: net(x.permute(0, 3, 1, 2))),
    "flat": (PLAIN.flatten(1), lambda net, x: net(x.unflatten(1, (3, 8, 8)))),
    "probabilities": (PLAIN, lambda net, x: net(x).softmax(1)),
    "logarithms": (PLAIN, lambda net, x: net(x).log_softmax(1)[:, :, None, None]),
    "several": (PLAIN, lambda net, x: (net[:-1](x), net(x).argmax(1), net(x))),
}


@pytest.mark.parametrize("save", [as_onnx, as_export, as_script, as_live])
@pytest.mark.parametrize("variant", VARIANTS)
def test_layout_and_outputs_are_read_from_the_model(network, save, variant):
    example, function = VARIANTS[variant]
    check(save(Around(network, function), example), network)


@pytest.mark.parametrize("save", [as_onnx, as_export])
def test_input_type_batch_size_and_a_missing_channel_axis_are_read(network, save):
    for batch in (1, 3):
        check(save(network, PLAIN[:batch], free=False), network)
    check(save(Around(network, lambda net, x: net(x.float() / 255)), (PLAIN * 255).byte()), network)
    grey = Around(network, lambda net, x: net(x.float()[:, None].expand(-1, 3, -1, -1)))
    check(save(grey, PLAIN[:, 0].double()), grey, PLAIN[:, 0], PIXELS[..., :1])


def test_an_export_with_a_keyword_input_runs(network):
    torch.export.save(
        torch.export.export(Around(network, VARIANTS["plain"][1]), (), {"images": PLAIN}), "m.pt2"
    )
    check("m.pt2", network)


def test_a_batch_of_one_built_into_the_graph_is_served(network):
    check(as_onnx(Around(network, lambda net, x: net(x[:1])), PLAIN), network)


def test_an_output_can_be_named(network):
    def both(images):
        return {
            "aux_logits": -network(images),
            "main": network(images),
            "other": 2 * network(images),
        }

    check(both, network)
    check(both, lambda images: 2 * network(images), output="other")
    with pytest.raises(InputError, match="one of: aux_logits, main, other"):
        check(both, network, output=5)


@pytest.mark.parametrize("head", [torch.sigmoid, torch.clone])
def test_a_lone_score_is_the_second_classs(network, head):
    found = classifier_of(lambda x: head(9 * network(x)[:, :1] - 9), 2, PIXELS).probabilities(
        PIXELS
    )
    np.testing.assert_allclose(found[:, 1], (9 * network(PLAIN)[:, 0] - 9).sigmoid(), atol=1e-5)


def test_weights_in_a_side_file_are_used_and_hashed(network):
    Path("models").mkdir()
    model = onnx.load_model_from_string(to_onnx(network, 3, 8))
    onnx.save(model, "models/m.onnx", save_as_external_data=True, location="m.data")
    before = check("models/m.onnx", network).sha256()
    Path("models/m.data").write_bytes(bytes(Path("models/m.data").stat().st_size))
    assert classifier_of("models/m.onnx", 4, PIXELS).sha256() != before


def test_the_config_states_the_preprocessing(network):
    mean, std = torch.tensor([[1.0, 2, 3], [50, 60, 70]])[..., None, None]
    keys = {"range": [0, 255], "mean": [1, 2, 3], "std": [50, 60, 70], "channels": "BGR"}
    check(network, network, (PLAIN.flip(1) * 255 - mean) / std, **keys)
    check(
        network,
        network,
        2 * PLAIN[:, :1].expand(-1, 3, -1, -1) - 1,
        PIXELS[..., :1],
        range=[-1, 1],
        channels="rgb",
    )


@pytest.mark.parametrize("size", [(3, 5), (24, 24)])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
def test_resizing_and_grey_are_pillows(size, interpolation):
    seen, smooth = [], (PIXELS // 2 + 60)
    options = {
        "resize": size,
        "interpolation": interpolation,
        "channels": "grey",
        "range": [0, 255],
        "outputs": "logits",
    }
    classifier_of(lambda x: seen.append(x) or x[:, 0, 0, :3], 3, smooth, **options)
    wanted = (
        Image.fromarray(smooth[0])
        .convert("L")
        .resize(size[::-1], Image.Resampling[interpolation.upper()])
    )
    assert np.abs(seen[-1][0, 0].numpy() - np.asarray(wanted)).max() < 2


SOURCE = """
import numpy as np, torch
from beside import load
print("chatter")
module = load()
def factory(pretrained=True): return load().train()
def function(images): return module(images).tolist()
def of_arrays(images): return module(torch.tensor(images.astype(np.float32))).numpy()
class Holder: inner = module
class Net(torch.nn.Sequential):
    def __init__(self): super().__init__(load())
weights = module.state_dict()
number = 3
"""


@pytest.fixture
def code(network, monkeypatch, request):
    """A file with models, whose neighbour has a name of this test's own."""
    name = f"beside_{abs(hash(request.node.name))}"
    monkeypatch.syspath_prepend("nowhere")  # restores sys.path afterwards
    Path("src").mkdir()
    torch.save(network.state_dict(), "w.pt")
    Path(f"src/{name}.py").write_text(
        "import torch\nfrom gen_testing.training.networks import lenet\ndef load():\n"
        "    net = lenet(3, 8, 4, 0.5).eval()\n"
        "    net.load_state_dict(torch.load('w.pt'))\n    return net\n"
    )
    Path("src/my model.py").write_text(SOURCE.replace("beside", name))
    return name


@pytest.mark.parametrize(
    "attribute", ["module", "factory", "function", "of_arrays", "Holder.inner", "Net"]
)
def test_python_objects_are_named_by_file(network, code, attribute, capsys):
    check(f"src/my model.py:{attribute}", network)
    assert capsys.readouterr().out == ""


def test_python_objects_are_named_by_module(network, code):
    shutil.copy(f"src/{code}.py", f"{code}_here.py")
    check(f"{code}_here:load", network)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("src/my model.py:weights", "state dict.*file.py:function"),
        ("src/my model.py:number", "cannot be called"),
        ("src/my model.py:modul", "Did you mean 'module'"),
        ("src/my model.py", "my model.py:model"),
        ("src/gone.py:model", "does not exist"),
        ("no_such_module:model", "No module named"),
        ("broken.py:model", "ZeroDivisionError at .*broken.py, line 2"),
        ("w.pt", "state dict.*file.py:function"),
        ("bundled:mnist-generator.safetensors", "state dict"),
        ("src", "is not a file"),
        ("timm:resnet188", "Did you mean 'resnet18'"),
    ],
)
def test_what_is_no_model_is_refused(code, spec, cause):
    Path("broken.py").write_text("\n1 / 0")
    with pytest.raises(InputError, match=cause):
        classifier_of(spec, 4, PIXELS)


class Marks:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_pickle_runs(network):
    Path("plain.pkl").write_bytes(pickle.dumps(Marks()))
    torch.save(Marks(), "saved.pt")
    with (
        zipfile.ZipFile(as_export(network, PLAIN)) as whole,
        zipfile.ZipFile("bad.pt2", "w") as bad,
    ):
        for name in whole.namelist():
            # The name depends on the torch version.
            is_replaced = "sample_inputs" in name or "example_inputs" in name
            bad.writestr(name, Path("saved.pt").read_bytes() if is_replaced else whole.read(name))
    for file in ("plain.pkl", "saved.pt", "bad.pt2"):
        with pytest.raises(InputError, match="not loaded"):
            classifier_of(file, 4, PIXELS)
    assert not Path("ran").exists()


@pytest.mark.parametrize("part", ["serialized_state_dict.json", "serialized_constants.json"])
def test_no_pickle_runs_from_an_export_in_the_old_format(part):
    torch.save(Marks(), "saved.pt")
    with zipfile.ZipFile("old.pt2", "w") as archive:
        archive.writestr("serialized_exported_program.json", "{}")
        archive.write("saved.pt", part)
    with pytest.raises(InputError, match="holds Python objects"):
        classifier_of("old.pt2", 4, PIXELS)


def test_a_torch_without_torchscript_is_named_as_the_cause(monkeypatch):
    with zipfile.ZipFile("m.pt", "w") as archive:
        archive.writestr("m/constants.pkl", b"")
    monkeypatch.delattr(torch.jit, "load", raising=False)
    with pytest.raises(InputError, match=r"has no torch\.jit\.load.*torch\.export\.save") as caught:
        classifier_of("m.pt", 4, PIXELS)
    assert "damaged" not in str(caught.value)


def test_a_program_that_a_run_names_is_loaded_only_for_its_maker(cli, refused, config):
    Path("m.py").write_text(
        "from tests.support.planted import Classifier\nopen('ran', 'w').close()"
    )
    cli(
        "generate",
        "--config",
        config,
        "--classifier",
        "m.py:Classifier",
        "--probe",
        "random",
        "--out",
        "run",
    )
    cli("generate", "--out", "run", "--seeds", 12)
    Path("ran").unlink()
    shutil.copytree("run", "received")
    assert "If you trust it" in refused("generate", "--out", "received")
    cli("report", "received")
    assert not Path("ran").exists()
    cli("generate", "--out", "received", "--classifier", "m.py:Classifier")


@pytest.fixture
def keras(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    import keras

    return keras


@pytest.mark.parametrize("ending", ["keras", "h5"])
def test_keras_files_load_in_safe_mode(keras, ending):
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), layers.Flatten(), layers.Dropout(0.5), layers.Dense(4, "softmax")]
    )
    model.save(f"m.{ending}")
    check(
        shutil.copy(f"m.{ending}", "no ending"),
        lambda x: model(x.permute(0, 2, 3, 1)).log().detach(),
    )

    model.add(layers.Lambda(lambda x: x + 1))
    model.save(f"code.{ending}")
    model.save_weights("m.weights.h5")
    for file, cause in {f"code.{ending}": "holds Python code", "m.weights.h5": "no model"}.items():
        with pytest.raises(InputError, match=cause):
            classifier_of(file, 4, PIXELS)


def test_a_hugging_face_model_brings_its_preprocessing_and_label_names():
    import transformers as hf

    names = dict(enumerate(["dog", "Cat", "owl", "bee"]))
    shape = {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}
    model = hf.ResNetForImageClassification(hf.ResNetConfig(**shape, id2label=names)).eval()
    processor = hf.ViTImageProcessor(size={"height": 16, "width": 16}, image_std=[0.1, 0.2, 0.3])
    for part in (model, processor):
        part.save_pretrained("m")
    wanted = model(**processor(list(PIXELS), return_tensors="pt")).logits.softmax(1).detach()
    found = classifier_of("m", ("bee", "cat", "dog", "owl"), PIXELS).probabilities(PIXELS)
    np.testing.assert_allclose(found, wanted[:, [3, 1, 0, 2]], atol=0.01)

    model.resnet.save_pretrained("features")
    with pytest.raises(InputError, match="ResNetModel, not an image classifier"):
        classifier_of("features", 4, PIXELS)


def test_a_timm_model_brings_its_preprocessing():
    import timm

    overlay = {
        "input_size": (3, 32, 32),
        "mean": (0.1, 0.2, 0.3),
        "crop_pct": 1.0,
        "interpolation": "bilinear",
    }
    model = timm.create_model("test_resnet", num_classes=4, pretrained_cfg_overlay=overlay).eval()
    timm.models._hub.save_for_hf(model, "m", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    wanted = model(torch.stack([transform(Image.fromarray(image)) for image in PIXELS])).softmax(1)
    np.testing.assert_allclose(
        classifier_of("m", 4, PIXELS).probabilities(PIXELS), wanted.detach(), atol=0.005
    )


@pytest.mark.parametrize(
    ("name", "least"),
    [("mnist_cntk.onnx", 0.98), ("mnist_torch_lenet.onnx", 0.97)],
)
def test_third_party_mnist_classifiers_work(shared, name, least):
    test = read_dataset(shared / "data/mnist", "test")
    assert accuracy(shared / "classifiers" / name, test.images[:2000], test.labels[:2000]) > least


def test_a_third_party_cifar_classifier_works(shared, cifar_test):
    file = shared / "classifiers/cifar10_mlperf_resnet8.h5"
    assert accuracy(file, cifar_test.images, cifar_test.labels, range=[0, 255]) > 0.75


def test_a_live_module_runs_in_eval_mode_and_is_left_as_it_was(network):
    training = lenet(3, 8, 4, dropout=0.5).double()
    training.load_state_dict(network.state_dict())
    check(training, network)
    assert all(part.training for part in training.modules())


def test_a_module_a_function_and_a_file_find_the_same_candidates(config):
    def function(images):
        return planted.Classifier()(images).numpy().tolist()

    found = []
    for run, classifier in enumerate([None, planted.Classifier(), function]):
        gen_testing.generate(str(run), config=config, classifier=classifier, probes="first-flip")
        found.append([float(row["psi_flip"]) for row in candidates(str(run))])
    assert np.shape(found) == (3, 24)
    assert np.ptp(found, axis=0).max() < 0.001
    with pytest.raises(InputError, match="the classifier is function"):
        gen_testing.generate("2", classifier=lambda images: 2 * planted.Classifier()(images))
    with pytest.raises(InputError, match="searched with a live model"):
        gen_testing.generate("2")


@given(st.lists(st.integers(-1, 2), min_size=2, max_size=9), st.integers(0, 99))
def test_the_prediction_is_the_class_of_the_models_top_label(mapping, seed):
    probabilities = np.random.RandomState(seed).dirichlet(np.ones(len(mapping)), 5)
    found = pool_labels(probabilities, mapping, 3)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert (found.argmax(axis=1) == np.array(mapping)[probabilities.argmax(axis=1)] % 4).all()


def five_labels(images):
    """bright, middle, dark, a worse bright, and one that never wins."""
    scores = planted.Classifier()(images)
    return torch.cat([scores.flip(1), scores[:, 2:] - 1, scores[:, :1] - 99], dim=1)


@pytest.mark.parametrize("labels", [{"Dark": 2, "bright": "0,3"}, ["bright", -1, 0, "bright", ""]])
def test_labels_map_many_to_one_and_an_unmapped_one_is_a_flip(cli, config, labels):
    settings = {"base": str(config), "classifier": {"labels": labels}}
    gen_testing.generate("run", config=settings, classifier=five_labels)
    gen_testing.generate("run", classifier=five_labels, seeds=12)
    rows = [row for row in candidates("run") if row["probe"] == "first-flip"]
    assert len(rows) == 26
    assert {(r["class"], r["predicted"], r["predicted_name"]) for r in rows} == {
        (label, "-1", "label 1") for label in "02"
    }
    assert json.loads(cli("report", "run", "--json").stdout)["arms"][0]["seeds"] == 26
    assert "read as label " in Path("run/report.html").read_text("utf-8")
    with pytest.raises(InputError, match="No label of the classifier stands for class 1"):
        gen_testing.generate("other", config=settings, classifier=five_labels, classes="0-1")


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([0, 1], "lists 2 classes, but five_labels has 5"),
        ({"drak": 1}, "Did you mean 'dark'"),
        ({"dark": 5}, "within 0-4"),
        ({"dark": "0-1", "bright": 1}, "label 1 to both"),
        ([-1] * 5, "no label to a class"),
        ({"dark": 0.5}, "must list a class"),
    ],
)
def test_bad_mappings_are_named(config, labels, cause):
    with pytest.raises(InputError, match=cause):
        gen_testing.generate(
            config={"base": str(config), "classifier": {"labels": labels}}, classifier=five_labels
        )


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: torch.full((len(x), 4), torch.nan), "NaN"),
        (lambda x: torch.tensor([[0, 1, torch.inf, 0]] * len(x)), "infinity"),
        (lambda x: torch.zeros(len(x), 5), "scores 5 classes, but the images have 4"),
        (lambda x: torch.zeros(len(x), dtype=torch.int64), "one score per image and class"),
        (lambda x: ["cat"] * len(x), "one score per image and class"),
        (lambda x: nn.Conv2d(3, 4, 1)(x), "one score per image and class"),
        (lambda x: x @ torch.ones(5), "failed on images of shape"),
    ],
)
def test_bad_answers_are_named(function, cause):
    with pytest.raises(InputError, match=cause):
        classifier_of(function, 4, PIXELS)


def test_the_logarithm_of_zero_is_a_probability_of_zero():
    certain = classifier_of(lambda x: torch.eye(4)[[2] * len(x)].log(), 4, PIXELS)
    assert certain.probabilities(PIXELS[:1]).tolist() == [[0, 0, 1, 0]]


def test_a_state_dict_is_refused(network):
    with pytest.raises(InputError, match="state dict"):
        gen_testing.generate("run", classifier=network.state_dict())
