"""The figures behind the paper's claims, for one run of a study.

    python -m benchmarks.claims studies/paper/mnist --judge OTHER.onnx ...

"Kept" counts the candidates to whose seed's class the judges, on average, give at least 0.9. Those
are model-labelled, and no substitute for people's votes.
"""

import argparse
from pathlib import Path

import numpy as np

import gen_testing
from benchmarks import judges
from gen_testing.reports import wording
from gen_testing.store.database import open_store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--judge", nargs="+", required=True, help=judges.HELP)
    parser.add_argument("--alexnet")
    options = parser.parse_args()
    figures = gen_testing.report(options.run, alexnet=options.alexnet, quiet=True)
    with open_store(options.run) as store:
        rows, names = list(store.candidates()), store.settings().names
        pixels = np.stack([store.pixels(row["image"]) for row in rows])
    panel = [judges.load_judge(name, names, pixels)[1] for name in options.judge]
    kept = judges.kept(panel, pixels, [row["class"] for row in rows])

    print("arm | seeds | accepted | candidates | estimated valid | kept | renders | diversity")
    for arm in (arm for arm in figures["arms"] if arm["seeds"]):
        own = kept[[row["arm_name"] == arm["name"] for row in rows]].sum()
        counts = (
            arm["seeds"],
            arm["accepted"],
            arm["candidates"],
            arm["estimated_valid"] or 0,
            own,
            arm["renders"],
        )
        cells = arm["name"], *map("{:,}".format, counts), wording.format_metric(arm["diversity"])
        print(" | ".join(cells))


if __name__ == "__main__":
    main()
