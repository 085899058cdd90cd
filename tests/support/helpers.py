import csv
import gzip
import signal
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image

import gen_testing
from gen_testing.classifiers.feeding.stated import feed_as_stated
from gen_testing.classifiers.loading import load_adapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.specs import resolve_classifier_spec
from gen_testing.data.reader import open_data
from gen_testing.training.networks import lenet
from stylegan2_ada import Generator, save_generator


def classifier_of(model, classes, sample, **options):
    """A file, another name or a live model, as a search would use it."""
    named = model if callable(model) else resolve_classifier_spec(model)
    names = tuple(map(str, range(classes))) if isinstance(classes, int) else classes
    adapter = load_adapter(named, torch.device("cpu"))
    return feed_as_stated(adapter, ClassifierOptions(**options), names, sample)


def accuracy(model, images, labels, **options):
    images = images.reshape(*images.shape[:3], -1)
    classifier = classifier_of(model, 10, images, **options)
    return (classifier.probabilities(images).argmax(axis=1) == labels).mean()


def candidates(run):
    with Path(run, "candidates.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def saved_images(run):
    return np.stack([np.asarray(Image.open(Path(run, row["file"]))) for row in candidates(run)])


def query(run, sql, *values):
    with closing(sqlite3.connect(Path(run, "run.db"))) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def idx_bytes(array):
    return (
        struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()
    )


def write_idx(folder, images, labels, split="train"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in (("images-idx3", images), ("labels-idx1", labels)):
        content = gzip.compress(idx_bytes(array.astype(np.uint8)))
        (folder / f"{split}-{name}-ubyte.gz").write_bytes(content)
    return folder


def start(*arguments, **options):
    """The command in a process of its own, which heeds Ctrl-C even if this one was told not to."""
    return subprocess.Popen(
        [sys.executable, "-m", "gen_testing", *map(str, arguments)],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        text=True,
        **{"stderr": subprocess.PIPE} | options,
    )


def read_dataset(path, split="train"):
    """One split at its own size, with the data's own classes."""
    with open_data(path) as source:
        return source.read(split, *source.shape())


def run_with_classes(folder, names, seeds=0, **flags):
    """Every image is read as the first class."""
    torch.manual_seed(0)
    generator = Generator(4, len(names), 4, 8, 3, channel_max=4, mapping_layers=1)
    save_generator(generator, f"{folder}.safetensors")
    return gen_testing.generate(
        folder,
        config={"data": {"class_names": names}},
        generator=f"{folder}.safetensors",
        classifier=lambda images: torch.eye(len(names))[[0] * len(images)],
        override_preflight=True,
        probes="random",
        seeds=seeds,
        **flags,
    )


def with_gradients(file):
    """A LeNet of ours that was saved as ONNX, as a module again."""
    tensors = onnx.load(file).graph.initializer
    weights = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in tensors}
    network = lenet(1, 28, 10, dropout=0.0, width=len(weights["0.bias"]))
    network.load_state_dict(weights)
    return network.eval().to(memory_format=torch.channels_last)
