"""Score images by how much the text referee doubts the classifier's answer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gen_testing.analysis.inputs import Inputs
from gen_testing.analysis.ranking.scores import Floats
from gen_testing.referees.options import FITTED_REFEREE, RefereeOptions, require_names
from gen_testing.runs import field_queries
from gen_testing.runs.relocation import relocated_settings
from gen_testing.runs.run import Run
from gen_testing.utils.class_names import UNMAPPED

if TYPE_CHECKING:
    from gen_testing.referees.features import Features
    from gen_testing.referees.image_text import ImageTextModel
    from gen_testing.referees.text_referee import TextReferee


class Opinion(NamedTuple):
    probabilities: Floats  # by image and class
    notes: list[str]

    def doubt(self, predicted: Sequence[int]) -> Floats:
        """Return for each image the probability that the classifier's answer is wrong."""
        agreement = self.probabilities[np.arange(len(predicted)), predicted]
        return np.where(np.equal(predicted, UNMAPPED), 1.0, 1 - agreement)


def load_model(options: RefereeOptions, device: str | None) -> "ImageTextModel":
    from gen_testing.referees.image_text import ImageTextModel  # these import torch
    from gen_testing.utils.device import choose_device

    return ImageTextModel(options.model, choose_device(device))


def ask_by_names(inputs: Inputs, model: "ImageTextModel", options: RefereeOptions) -> Opinion:
    """The images' own labels measure the order, so the referee must not learn from them."""
    from gen_testing.referees.text_referee import fit_text_referee, write_texts

    names = inputs.classifier.names
    if inputs.labels is None:
        require_names(names, options)
    referee = fit_text_referee(model, names, write_texts(names, options), None)
    features = inputs.features
    if features is None:
        features = model.embed_cached(inputs.pixels)
    probabilities = referee.probabilities(features)
    if inputs.labels is None:
        check = "Without labels, nothing shows whether that suits these images."
    else:
        accuracy = np.mean(probabilities.argmax(axis=1) == inputs.labels)
        check = f"It agrees with {accuracy:.0%} of the labels."
    note = f"The referee judges by the names of the classes. {check}"
    return Opinion(probabilities, [note])


def ask_for_run(run: Run, inputs: Inputs, options: RefereeOptions, device: str | None) -> Opinion:
    """Ask the run's own text referee if it has one, and `options` names no other."""
    from gen_testing.referees.storing import restore_referee
    from gen_testing.referees.text_referee import TextReferee
    from gen_testing.utils.device import choose_device

    stored = run.store.optional_meta(FITTED_REFEREE)
    is_other = options.model_dump(include={"model", "descriptions"}, exclude_defaults=True)
    if "text" not in stored or is_other:
        return ask_by_names(inputs, load_model(options, device), options)
    own = relocated_settings(run.store).referee
    referee = restore_referee(stored, own, choose_device(device))
    assert isinstance(referee, TextReferee)
    return Opinion(referee.probabilities(_read_features(run, inputs, referee)), [])


def _read_features(run: Run, inputs: Inputs, referee: "TextReferee") -> "Features":
    """The run has those of its field photos, which the referee saw whole."""
    stored = {photo.seed: photo.features for photo in field_queries.read_field_photos(run.store)}
    rows = []
    for candidate, pixels in zip(inputs.candidates, inputs.pixels, strict=True):
        features = stored.get(candidate.number)
        rows.append(referee.extractor.embed(pixels[None])[0] if features is None else features)
    return np.stack(rows)
