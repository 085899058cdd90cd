"""The models that the explorer draws with, which the rest of the panel does without."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gen_testing.classifiers.specs import runs_code
from gen_testing.config.request import ClassifierLike
from gen_testing.errors import InputError
from gen_testing.runs.resuming import read_stored_run
from gen_testing.runs.run import Run
from gen_testing.workloads.controls import Controls
from stylegan2_ada import CheckpointError

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

_FOREIGN_FLAG = re.compile(r"[\s`(]--(?!classifier\b)[a-z]|`gen-testing (?!annotate)")
_ADVICE = (
    "The explorer needs the run's own models. Put them back within reach, or start `annotate` "
    "with `--classifier` to name the classifier's new place."
)


class ModelsError(InputError):
    """A run's models cannot be loaded."""


class Models:
    """Loads a run's models on first use, and only if they are still the ones that it names.

    A failure is remembered, or each move of a slider would wait for a silent server again.
    """

    def __init__(self, runs: Sequence[Run], classifier: ClassifierLike | None) -> None:
        self._runs = runs
        self._classifier = classifier
        self._loaded: dict[int, Evaluator] = {}
        self._failures: dict[int, str] = {}

    def has_tried(self, number: int) -> bool:
        return number in self._loaded or number in self._failures

    def forget_failures(self) -> None:
        self._failures = {}

    def load(self, number: int, controls: Controls) -> "Evaluator":
        failure = self._failures.get(number)
        if failure:
            raise ModelsError(failure)
        if number not in self._loaded:
            try:
                self._loaded[number] = self._read(self._runs[number], controls)
            except InputError as error:
                self._failures[number] = str(error)
                raise ModelsError(str(error)) from error
        return self._loaded[number]

    def _read(self, run: Run, controls: Controls) -> "Evaluator":
        request = controls.request(run.settings, self._classifier)
        named = run.settings.classifier.file
        if self._classifier is None and (named is None or runs_code(named)):
            raise InputError(
                "This run's classifier is a program, and opening a run loads none. To explore "
                "with it, start `annotate` with `--classifier`, or in Python with "
                "`classifier=model`."
            )
        from gen_testing.search.job import load_evaluator  # imports torch

        try:
            return load_evaluator(read_stored_run(run.path), request)
        except (InputError, CheckpointError, OSError) as error:
            raise InputError(_reword(str(error))) from error


def _reword(message: str) -> str:
    """Replace the advice of a search's loader, which names flags that `annotate` lacks."""
    sentences = re.split(r"(?<=[.?])\s+", message)
    kept = [sentence for sentence in sentences if not _FOREIGN_FLAG.search(sentence)]
    return " ".join([*kept, _ADVICE])
