"""Does fine-tuning on an exported suite help more than on as many plain samples?

    python -m benchmarks.finetune --config mnist

Each repeat finds a suite for the bundled classifier on seeds of its own. Then it fine-tunes on the
training images, with a fifth of each batch from the suite, or else from plain samples of the same
classes. All models then meet the same fresh seeds. "Kept" is as in `benchmarks.guided`.
"""

import argparse
import copy
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import gen_testing
from benchmarks import held_out_models, judges
from benchmarks.searches import UNSCREENED, at_boundary, search, with_gradients
from gen_testing.config.files import read_config
from gen_testing.data.dataset import Dataset
from gen_testing.data.named_datasets import resolve_data_spec
from gen_testing.data.reader import open_data
from gen_testing.images import decode_png
from gen_testing.suites.manifest import read_manifest
from gen_testing.training.classifier import predict
from gen_testing.utils.allocator import keep_freed_memory
from gen_testing.utils.model_files import locate

_STEPS, _RATE, _REAL, _ADDED = 300, 3e-4, 64, 16
_FRESH = 1_000_000  # the first integer of the fresh searches


def suite_for(network: torch.nn.Module, config: str, seeds: range, folder: Path) -> Dataset:
    flags = {"config": at_boundary(config), "classifier": network, "seeds": seeds}
    run = gen_testing.generate(folder / "run", probes="guided", quiet=True, **flags)  # type: ignore[arg-type]
    gen_testing.export(run, out=folder / "suite", include="estimated")
    suite = read_manifest(folder / "suite")
    images = [decode_png((folder / "suite" / case.file).read_bytes()) for case in suite.images]
    return Dataset(np.stack(images), np.array([c.label for c in suite.images]), suite.class_names)


def plain_like(suite: Dataset, config: str, seeds: range) -> Dataset:
    drawn = gen_testing.sample(config=config, seeds=seeds, quiet=True)
    counts = enumerate(suite.class_counts)
    rows = np.concatenate([np.flatnonzero(drawn["classes"] == c)[:n] for c, n in counts])
    return Dataset(drawn["images"][rows, ..., None], drawn["classes"][rows], suite.names)


def tuned(network: torch.nn.Module, train: Dataset, added: Dataset, seed: int) -> torch.nn.Module:
    network, rng = copy.deepcopy(network), np.random.RandomState(seed)
    adam = torch.optim.Adam(network.parameters(), _RATE)
    for step in range(_STEPS):
        parts = [
            (d, rng.randint(len(d.labels), size=n)) for d, n in ((train, _REAL), (added, _ADDED))
        ]
        images = torch.tensor(np.concatenate([data.images[rows] for data, rows in parts]))
        labels = torch.tensor(np.concatenate([data.labels[rows] for data, rows in parts]))
        adam.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        adam.zero_grad()
        functional.cross_entropy(network(images.permute(0, 3, 1, 2) / 255), labels).backward()  # type: ignore[no-untyped-call]
        adam.step()
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    held_out_models.add_arguments(parser)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--integers", type=int, default=30, help="behind each suite")
    options = parser.parse_args()
    keep_freed_memory()
    with open_data(resolve_data_spec(options.data or options.config)) as source:
        train, test = (source.read(split, *source.shape()) for split in ("train", "test"))
    files = [held_out_models.get_or_train(name, options) for name in held_out_models.JUDGES]
    panel = [judges.load_judge(str(file), test.names, test.images)[1] for file in files]
    original = with_gradients(locate(read_config(options.config)["classifier"]["file"]))

    figures: dict[str, list[list[float]]] = defaultdict(list)
    for repeat in range(options.repeats):
        with tempfile.TemporaryDirectory() as scratch:
            seeds = range(repeat * options.integers, (repeat + 1) * options.integers)
            suite = suite_for(original, options.config, seeds, Path(scratch))
            print(f"repeat {repeat}: a suite of {len(suite.labels)}", flush=True)
            networks = {
                "as it was": original,
                "plain samples": tuned(
                    original, train, plain_like(suite, options.config, seeds), repeat
                ),
                "the suite": tuned(original, train, suite, repeat),
            }
            first, unseen = _FRESH + 1000 * repeat, None
            for name, network in networks.items():
                flags = {"config": at_boundary(options.config), "classifier": network}
                guided, flips = (
                    search(
                        Path(scratch, f"{name} {n}"),
                        panel,
                        seeds=range(first, first + n),
                        **flags | own,
                    )
                    for n, own in ((10, {"probes": "guided"}), (100, UNSCREENED))
                )
                unseen = unseen or guided
                still = predict(network, unseen.images) != unseen.labels
                figures[name].append(
                    [
                        100 * (predict(network, test.images) == test.labels).mean(),
                        100 * guided.kept.sum() / guided.seeds,
                        guided.renders / max(guided.kept.sum(), 1),
                        1000 * flips.kept.sum() / flips.seeds,
                        100 * still[unseen.kept].mean(),
                    ]
                )
    print(
        "fine-tuned on | test accuracy, % | guided: kept in 100 seeds | guided: renders for one | "
        "first-flip: kept in 1,000 seeds | unseen finds of the original still failing, %"
    )
    for name, rows in figures.items():
        cells = zip(np.mean(rows, axis=0), np.min(rows, axis=0), np.max(rows, axis=0), strict=True)
        print(name, *(f"{mean:.2f} ({low:.2f}-{high:.2f})" for mean, low, high in cells), sep=" | ")


if __name__ == "__main__":
    main()
