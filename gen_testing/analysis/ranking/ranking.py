"""Order images by their scores, measure that order against labels, and write it as a table."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from gen_testing.analysis.inputs import Inputs
from gen_testing.analysis.ranking import metrics, scores
from gen_testing.analysis.ranking.checkpoints import Checkpoints
from gen_testing.analysis.ranking.referee import Opinion
from gen_testing.errors import InputError, writing_to
from gen_testing.images import image_key
from gen_testing.runs.analyses import Ranked, Ranking
from gen_testing.utils.paths import is_file, prepare_file
from gen_testing.utils.text_files import csv_bytes
from stylegan2_ada.atomic import write_atomically

METHODS = ("ncip", *scores.SINGLE_MODEL_SCORES, "referee")
_COLUMNS = ("rank", "id", "predicted", "predicted_name", "score", "instability", "margin")


def compute_ranking(
    inputs: Inputs,
    series: Checkpoints | None,
    method: str,
    verdicts: Mapping[str, str] | None,
    opinion: Opinion | None = None,
) -> Ranking:
    """Rank the images. For a run, `verdicts` say which candidates are errors.

    The method "referee" needs its `opinion`.
    """
    probabilities = inputs.classifier.precise_probabilities(inputs.pixels)
    predicted = inputs.classifier.predictions(probabilities.astype(np.float32))
    notes = series.notes if series else []
    files: list[Path] = []
    selection = None
    instability = None
    if opinion:
        values = opinion.doubt(predicted.tolist())
        notes += opinion.notes
    elif method == "ncip" and series and len(series.files) > 1:
        files, selection = series.choose(inputs.classifier)
        instability = series.measure_instability(files, inputs, probabilities)
        values = scores.ncip(instability, probabilities)
    else:
        if method == "ncip":
            method = "deepgini"
            notes.append(
                "There is only one model, so the order is DeepGini's. NCIP takes --checkpoints."
            )
        values = scores.SINGLE_MODEL_SCORES[method](probabilities)

    margins = scores.margin(probabilities)
    names = inputs.classifier.name_predictions(inputs.pixels, predicted.tolist())
    ranking = [
        Ranked(
            id=inputs.ids[row],
            image=image_key(inputs.pixels[row]),
            predicted=predicted[row],
            predicted_name=names[row],
            score=values[row],
            instability=None if instability is None else instability[row],
            margin=margins[row],
        )
        for row in scores.order(values)
    ]
    return Ranking(
        method=method,
        selection=selection,
        checkpoints=[file.name for file in files],
        notes=notes + _check_predictions(inputs, ranking),
        metrics=_measure(inputs, ranking, verdicts),
        ranking=ranking,
    )


def _measure(
    inputs: Inputs, ranking: Sequence[Ranked], verdicts: Mapping[str, str] | None
) -> dict[str, float | int | None] | None:
    if inputs.labels is None:
        return None
    labels = dict(zip(inputs.ids, inputs.labels.tolist(), strict=True))
    judged = []
    for row in ranking:
        pair = (labels[row.id], row.predicted)
        if verdicts is None:
            judged.append((labels[row.id] != row.predicted, pair))
        elif row.id in verdicts:
            judged.append((verdicts[row.id] == "valid", pair))
    return metrics.summary(judged) if judged else None


def _check_predictions(inputs: Inputs, ranking: Sequence[Ranked]) -> list[str]:
    stored = {candidate.id: candidate.predicted for candidate in inputs.candidates}
    differing = sum(stored.get(row.id, row.predicted) != row.predicted for row in ranking)
    if not differing:
        return []
    return [
        f"This model disagrees with the run's classifier on {differing:,} of "
        f"{len(stored):,} candidates, so the order is about another model."
    ]


def prepare_table(path: Path) -> None:
    """Stop if the table cannot be written, or would replace another file."""
    if is_file(path):
        with suppress(OSError), path.open("rb") as file:
            if file.readline(1000).strip() not in (b"", ",".join(_COLUMNS).encode()):
                raise InputError(
                    f"{path} is not an earlier ranking, and would be lost. Name another."
                )
    prepare_file(path)


def write_table(path: Path, ranking: Ranking) -> None:
    rows = []
    for place, row in enumerate(ranking.ranking, 1):
        name = row.predicted_name
        rows.append((place, row.id, row.predicted, name, row.score, row.instability, row.margin))
    with writing_to(path):
        write_atomically(path, csv_bytes(_COLUMNS, rows))
