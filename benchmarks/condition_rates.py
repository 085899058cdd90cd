"""Do the intervals of the conditions' rates cover the truth? python -m benchmarks.condition_rates

A scan does not classify a milder copy of a photo that is clearly right at a stronger severity. The
simulated models' leads fall with the severity, but wander on the way, so that this can miss errors.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gen_testing
from benchmarks.sampling import hide_notes
from benchmarks.simulated_photos import GradedModel, list_conditions, write_photos
from benchmarks.timing import report_targets

MIN_COVERAGE = 0.93
_CLASSES = 10
_SCENES = 60_000  # from which the true rates are computed


class Scenario(NamedTuple):
    kind: str
    photos: int
    wander: float  # in logits. A ResNet-18's is about 0.7


SCENARIOS = [
    Scenario("balanced", 370, 0.7),
    Scenario("bursty", 370, 0.7),
    Scenario("balanced", 370, 1.4),
]


def run_trial(scenario: Scenario, seed: int, conditions: int = 16) -> np.ndarray:
    """Return the rate, its bounds and the truth, by condition and severity."""
    model = GradedModel(_CLASSES, seed, scenario.wander)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "photos.npz")
        write_photos(file, scenario.kind, scenario.photos, _CLASSES, seed)
        result = gen_testing.scan(
            model,
            file,
            out=Path(folder, "run"),
            conditions=list_conditions(conditions),
            probes="random",
            preprocess="0-1",
            referee="none",
            limit=scenario.photos,
            override_preflight=True,
            quiet=True,
        )
    scenes = np.arange(_SCENES)
    scenes = scenes[model.compute_leads(scenes, 0, 0) > 0]
    rows = []
    for each in result.runs[0]["photos"]["conditions"]:
        number = int(each["condition"].removeprefix("c"))
        for rate in each["rates"]:
            leads = model.compute_leads(scenes, number, round(255 * rate["severity"]))
            rows.append([rate["error_rate"], *rate["error_rate_interval"], (leads < 0).mean()])
    return np.reshape(rows, (conditions, -1, 4))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    hide_notes()
    missed = []
    for scenario in SCENARIOS:
        trials = [run_trial(scenario, seed) for seed in range(options.trials)]
        rate, low, high, truth = np.concatenate(trials).T
        coverage = ((low <= truth) & (truth <= high)).mean(axis=1)
        print(*scenario, "from the mildest severity to the strongest:")
        print("  covered", *(f"{share:.1%}" for share in coverage))
        print("  truth", *(f"{share:.1%}" for share in truth.mean(axis=1)))
        print("  measured", *(f"{share:.1%}" for share in rate.mean(axis=1)), flush=True)
        if coverage.min() < MIN_COVERAGE:
            missed.append(" ".join(map(str, scenario)))
    return report_targets(missed)


if __name__ == "__main__":
    sys.exit(main())
