"""A program written against the release with run format 2. Never change it."""

import csv
import json
from pathlib import Path

import gen_testing

probes = ["first-flip", "style-mix", "random", "guided"]
run = gen_testing.generate(
    "run",
    config="config.toml",
    referee="referee.safetensors",
    probes=probes,
    seeds="0-1",
    quiet=True,
)
assert isinstance(run, Path)
with (run / "candidates.csv").open(encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
answers = [f"{row['id']},{name},{row['class_name']}" for row in rows[::2] for name in "ab"]
Path("answers.csv").write_text("\n".join(["id,validator,answer", *answers]), encoding="utf-8")
samples = gen_testing.sample(config="config.toml", classes="0-1", seeds=range(2), psi=[1, 0.5])
scores = gen_testing.score(samples["images"], samples["classes"], referee="referee.safetensors")
results = {
    "import_votes": gen_testing.import_votes(run, file="answers.csv", origin="simulated"),
    "export_votes": gen_testing.export_votes(run, file="votes.csv"),
    "report": gen_testing.report(run, offline=True),
    "export": gen_testing.export(run, out="suite", include="all"),
    "replay": gen_testing.replay("suite", "classifier.onnx", max_failures=1000, quiet=True),
    "rank": gen_testing.rank(run, "classifier.onnx", quiet=True),
    "explain": gen_testing.explain(run, "classifier.onnx", limit=1, mutants=50, quiet=True),
    "sample": {key: array.shape for key, array in samples.items()},
    "rerender": {key: array.shape for key, array in gen_testing.rerender(run).items()},
    "score": scores.shape,
}
assert all(isinstance(results[key], dict) for key in ("report", "export", "replay", "rank"))
Path("results.json").write_text(json.dumps(results), encoding="utf-8")
