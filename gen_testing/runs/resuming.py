"""Check that a stored run can go on with the given models and settings."""

import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gen_testing.classifiers.specs import is_file_spec, short_name
from gen_testing.config.merging import describe_differences
from gen_testing.config.request import Request
from gen_testing.config.result_settings import result_settings
from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.runs import trust
from gen_testing.runs.database import open_store
from gen_testing.runs.examples import read_examples
from gen_testing.runs.kinds import KINDS
from gen_testing.runs.relocation import relocated_settings
from gen_testing.runs.sample_queries import read_stored_answers
from gen_testing.runs.store import Store
from gen_testing.sources.specs import is_pipeline_spec
from gen_testing.utils.model_files import is_local, locate
from gen_testing.utils.paths import is_file
from gen_testing.utils.user_code import name_in_spec

if TYPE_CHECKING:
    from gen_testing.classifiers.adapter import Adapter
    from gen_testing.classifiers.classifier import Classifier

STATED_BY_MODEL = "stated_by_model"  # a key of `meta`, which runs before format 5 lack
FIRST_EXAMPLES = 8  # that models are tried on

_CHECKED_IMAGES = 48  # of each kind
_ROUNDING = 0.05  # in probability: more than another processor or batch changes


class StoredRun(NamedTuple):
    folder: Path
    settings: Settings
    models: dict[str, Any]

    @property
    def _command(self) -> str:
        return KINDS[self.settings.workload].command

    def check_loadable(
        self, request: Request, wanted: Settings, roles: Collection[str] | None
    ) -> None:
        """Check that the models are still there, and that the user has named every program.

        `roles` lists the models that will be loaded, as `trust.Program` names them. None is all.
        """
        loads_classifier = request.live is None and (roles is None or "classifier" in roles)
        if loads_classifier and wanted.classifier.file is None:
            raise InputError(
                f"{self.folder} was searched with a live model. Pass the same one to "
                f"gen_testing.{self._command}, or name it with --classifier file.py:attribute."
            )
        generator = wanted.generator.file
        if generator and not name_in_spec(generator) and not is_pipeline_spec(generator):
            self._check_exists("generator", generator)
        classifier = wanted.classifier.file
        if loads_classifier and classifier and is_file_spec(classifier):
            self._check_exists("classifier", classifier)
        named = set(trust.list_programs(request.stated_settings()))
        for program in trust.list_programs(wanted):
            if program.role == "classifier":
                is_loaded = loads_classifier
            else:
                is_loaded = roles is None or program.role in roles
            if is_loaded and program not in named:
                trust.check(self.folder, program)

    def _check_exists(self, role: str, file: str) -> None:
        is_unchanged = file == getattr(self.settings, role).file
        if is_unchanged and is_local(file) and not is_file(locate(file)):
            raise InputError(
                f"The {role} of {self.folder}, {file}, does not exist any more. Name its new "
                f"place with `gen-testing {self._command} --{role} FILE`, or with --config."
            )

    def read_workload(self, keys: Iterable[str]) -> tuple[dict[str, Any], Pixels]:
        """Return these entries of `meta`, as far as the run has them, and its first examples."""
        with open_store(self.folder) as store:
            meta = {key: store.meta(key) for key in keys if store.has_meta(key)}
            examples = read_examples(store)[:FIRST_EXAMPLES]
            return meta, np.stack([store.pixels(row.image) for row in examples])

    def load_classifier(
        self, adapter: "Adapter", settings: Settings, sample: Pixels
    ) -> tuple["Classifier", dict[str, str]]:
        """Feed the model as the run did, and check that it is the run's. Also return its record."""
        from gen_testing.classifiers.classifier import Classifier  # imports torch

        if not adapter.has_unhashed_code:  # before the settings of another model fail on this one
            name = short_name(adapter.name)
            self.check_model("classifier", {"name": name, "sha256": adapter.sha256})
        classifier = Classifier(adapter, settings.classifier, settings.names, sample)
        described = describe_classifier(classifier)
        self.check_model("classifier", described)
        with open_store(self.folder) as store:
            check_same_answers(store, classifier)
        return classifier, described

    def check_model(self, role: str, model: dict[str, str]) -> None:
        stored = self.models[role]
        if stored["sha256"] != model["sha256"]:
            raise InputError(
                f"{self.folder} holds a run with another model: the {role} is {_name(stored)} "
                f"there, not {_name(model)}. Name the run's own with --{role}, or search into "
                "another --out."
            )

    def check_same_search(self, wanted: Settings, models: dict[str, Any]) -> None:
        """Check that more seeds would be searched in the same way as the stored ones."""
        if "referee" in self.models and "referee" not in models:
            raise refuse_settings(
                self.folder, ["its referee would give way to one that does not fit"]
            )
        if self.settings.needs_referee:
            self.check_model("referee", models["referee"])
        differences = describe_differences(result_settings(self.settings), result_settings(wanted))
        guides = [each.get("guide", {"name": "unset"}) for each in (self.models, models)]
        if guides[0].get("sha256") != guides[1].get("sha256"):
            differences.append(f"referee.guide is {guides[0]['name']} there")
        if differences:
            raise refuse_settings(self.folder, differences)
        for role in (role for role in models if role.startswith(("probe ", "condition "))):
            before = self.models.get(role, {"sha256": None})
            if not before.items() <= models[role].items():  # an older run may record less
                raise InputError(
                    f"The {role} has been changed since {self.folder} was searched with it. Use "
                    "another --out, or restore its code and the values that it uses."
                )


def refuse_settings(folder: Path, differences: list[str]) -> InputError:
    return InputError(
        f"{folder} holds a run with other settings: {'; '.join(differences)}. "
        "Use another --out, or leave those settings out to resume it."
    )


def read_stored_run(folder: Path) -> StoredRun:
    with open_store(folder) as store:
        return StoredRun(folder, relocated_settings(store), store.meta("models"))


def describe_classifier(classifier: "Classifier") -> dict[str, str]:
    """Return its entry in a run's record of its models."""
    return {"name": short_name(classifier.adapter.name), "sha256": classifier.sha256()}


def describe_statements(adapter: "Adapter") -> dict[str, Any]:
    """Return what the model's files state. The hash of its weights does not cover that."""
    text = json.dumps(dict(adapter.preprocessing))
    stated = json.loads(text, parse_float=lambda number: round(float(number), 3))
    if adapter.label_names:
        stated["labels"] = hashlib.sha256(json.dumps(adapter.label_names).encode()).hexdigest()
    return dict(stated)


def check_same_statements(store: Store, adapter: "Adapter") -> None:
    if not store.has_meta(STATED_BY_MODEL):
        return
    before = store.meta(STATED_BY_MODEL)
    now = describe_statements(adapter)
    changed = sorted(key for key in before | now if before.get(key) != now.get(key))
    if changed:
        raise InputError(
            f"The files of the classifier {short_name(adapter.name)} no longer state what they did "
            f"when {store.folder} was searched: {', '.join(changed)}. Use another --out, or "
            "restore the files beside the model."
        )


def check_same_answers(store: Store, classifier: "Classifier") -> None:
    """Check Python code, which no hash covers, on some of the run's own images."""
    if not classifier.adapter.has_unhashed_code:
        return
    answers = read_stored_answers(store, _CHECKED_IMAGES)
    if not answers:
        return
    probabilities = classifier.probabilities(np.stack([store.pixels(row.image) for row in answers]))
    stored = probabilities[np.arange(len(answers)), [row.predicted for row in answers]]
    confidence = np.array([row.confidence or np.nan for row in answers])
    differs = (stored < (1 - _ROUNDING) * probabilities.max(axis=1)) | (
        abs(stored - confidence) > _ROUNDING
    )
    if differs.any():
        raise InputError(
            f"{store.folder} holds a run with another model: the classifier "
            f"{short_name(classifier.adapter.name)} now answers differently on "
            f"{differs.sum():,} of {len(answers):,} of the run's images. Use another --out, or "
            "restore the model."
        )


def _name(model: dict[str, str]) -> str:
    return f"{model['name']} (SHA-256 {model['sha256'][:8]})"
