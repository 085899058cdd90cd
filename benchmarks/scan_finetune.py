"""Does training under the conditions that `scan` names help? python -m benchmarks.scan_finetune TAR

A scan of the `dev` photos names the conditions. The ResNet-18's last stage and head are then
fine-tuned on the `fit` photos, and scored on the test photos, untouched and at full severity.
"""

import argparse
import copy
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms import TrivialAugmentWide

import gen_testing
from benchmarks import photo_models
from benchmarks.timing import print_hardware
from benchmarks.training import format_mean_std
from gen_testing.reports.counts import count_runs
from gen_testing.reports.sections.base import RunReport
from gen_testing.reports.sections.conditions import Conditions
from gen_testing.reports.verdicts import Verdicts
from gen_testing.runs.database import open_stores
from gen_testing.sources.conditions import CONDITIONS

EPOCHS, BATCH, RATE, SEEDS = 4, 20, 5e-4, 3
OTHERS = 2  # conditions that the scan did not name, as a control

Transform = Callable[[Image.Image], Image.Image]


def split_model(model: nn.Sequential) -> tuple[nn.Module, nn.Module]:
    """Return the frozen stages, and the part that is trained."""
    body, head = model
    names = "conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3"
    frozen = nn.Sequential(*(getattr(body, name) for name in names))
    parts = frozen, nn.Sequential(body.layer4, body.global_pool, head)
    return tuple(part.to(memory_format=torch.channels_last) for part in parts)


@torch.no_grad()
def embed(frozen: nn.Module, images: list[Image.Image]) -> Tensor:
    batches = (
        photo_models.to_batch(images[at : at + BATCH], "resnet18")
        for at in range(0, len(images), BATCH)
    )
    return torch.cat([frozen(batch) for batch in batches])


def fine_tune(start: nn.Module, inputs: Callable[[list[int]], Tensor], labels: Tensor) -> nn.Module:
    """The normalisation keeps its statistics, as is usual for small batches."""
    model, steps = copy.deepcopy(start).eval(), EPOCHS * -(-len(labels) // BATCH)
    optimiser = torch.optim.AdamW(model.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels)).split(BATCH):
            nn.functional.cross_entropy(model(inputs(rows.tolist())), labels[rows]).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return model


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    photo_models.add_arguments(parser)
    parser.add_argument("--run", type=Path, help="a finished scan of the dev photos")
    options = parser.parse_args()
    print_hardware()
    folder = photo_models.unpack(options.archive, options.work)
    model, run = photo_models.write_onnx(folder, "resnet18"), options.run
    run = run or gen_testing.scan(model, folder / "dev", out=folder / "finetune-scan", limit=300)
    with open_stores([run]) as stores:
        section = RunReport(count_runs(stores)[0], Verdicts()).get(Conditions)
        named = [each.condition for each in section.worst]
    others = [c.condition for c in section.measured.conditions if c.rates][len(named) :][:OTHERS]
    print(f"The scan names {', '.join(named)}. The next worst are {', '.join(others)}.")

    frozen, start = split_model(photo_models.fit_model(folder, "resnet18"))
    (files, labels), (test_files, test_labels) = (
        photo_models.list_photos(folder / s) for s in ("fit", "test")
    )
    train, test = (list(map(photo_models.read_photo, each)) for each in (files, test_files))
    tests = {"untouched": embed(frozen, test)}
    for name in named + others:
        rngs = map(np.random.default_rng, range(len(test)))
        tests[name] = embed(frozen, list(map(CONDITIONS[name].apply, test, [1] * len(test), rngs)))

    plain = embed(frozen, train)

    def augmented(transform: Transform) -> Callable[[list[int]], Tensor]:
        return lambda rows: embed(frozen, [transform(train[row]) for row in rows])

    methods = {
        "no augmentation": plain.__getitem__,
        "TrivialAugment": augmented(TrivialAugmentWide()),
        "the named conditions": augmented(gen_testing.RandomConditions(named)),
    }
    errors = defaultdict(list)

    @torch.no_grad()
    def score(method: str, tuned: nn.Module) -> None:
        for name, inputs in tests.items():
            answers = torch.cat([tuned(batch) for batch in inputs.split(BATCH)]).argmax(dim=1)
            errors[method, name].append(100 * (answers.numpy() != test_labels).mean())
        errors[method, "named, mean"].append(np.mean([errors[method, n][-1] for n in named]))

    score("before", start.eval())
    for method, inputs in methods.items():
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            score(method, fine_tune(start, inputs, torch.tensor(labels)))
    print(f"Error in %, on {len(test)} test photos:")
    for (method, name), values in errors.items():
        shown = format_mean_std(values) if len(values) > 1 else f"{values[0]:.1f}"
        print(f"{method} | {name} | {shown}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
