"""`Run`, which reads a run, and `Candidate`, which is one of its finds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from PIL import Image

from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.images import Pixels, without_grey_axis
from gen_testing.runs.database import open_store, open_stores
from gen_testing.runs.image_list import ImageList
from gen_testing.runs.store import Domain, Store
from gen_testing.sources.recipe import Recipe, Seed
from gen_testing.utils.class_names import class_name
from gen_testing.utils.paths import PathLike

COLUMNS = (  # of candidates.csv
    *("id", "file", "probe", "class", "seed", "predicted", "class_name", "predicted_name"),
    *("confidence", "class_probability", "ssim", "l2"),
    *("arm", "schedule", "psi", "psi_accept", "psi_flip", "centre", "cutoff"),
    *("donor_class", "donor_seed", "layers", "lambda", "inner_psi", "inner_lambda", "image"),
    *("score", "moved", "source_file", "conditions", "stability"),
)

# In the order of the fields of `Candidate`.
_FIELDS = """
    id, arm, flips.class, seed, flips.predicted,
    (SELECT label FROM model_labels WHERE model_labels.image = flips.image),
    confidence, class_probability,
    (SELECT score FROM scores WHERE scores.image = flips.image AND scores.class = flips.class),
    stability, ssim, l2, image, source_image, inner_image,
    coalesce(
        (SELECT file FROM photos WHERE photos.seed = flips.seed),
        (SELECT file FROM field WHERE field.seed = flips.seed)
    )
"""
_OF_BLOCK = f"SELECT {_FIELDS} FROM flips WHERE block = ? AND failed IS NULL"
_WITH_RECIPES = f"""
    SELECT {_FIELDS}, recipe, source_recipe, inner_recipe, psi_accept
    FROM flips CROSS JOIN trials USING (block, arm, class, seed) WHERE id IN ({{}})
"""
_IDS = "SELECT id FROM flips WHERE failed IS NULL ORDER BY arm, class, seed, id"
_ARMS = "SELECT name, probe, schedule, psi, centre, cutoff, not_applicable FROM arms ORDER BY arm"
_PAGE = 500  # SQLite before 3.32 takes at most 999 values in one statement


class StoredArm(NamedTuple):
    name: str
    probe: str
    schedule: str
    psi: float | None  # None under the adaptive schedule
    centre: str
    cutoff: int | None
    not_applicable: str | None  # why the arm is not searched


class _Recipes(NamedTuple):
    """A candidate's recipes as JSON. They can take kilobytes, so they are read only on demand."""

    recipe: str
    source: str | None
    inner: str | None
    psi_accept: float | None  # at which its seed was accepted


class _Changes(NamedTuple):
    """The parts of a recipe by which candidates are counted."""

    psi: float
    conditions: tuple[tuple[str, float], ...]
    photo: str | None

    @classmethod
    def of(cls, recipe: Recipe) -> "_Changes":
        return cls(recipe.psi, recipe.conditions, recipe.photo)


@dataclass(slots=True, unsafe_hash=True, repr=False)  # a frozen one takes twice as long to read
class Candidate:
    """An image that the classifier got wrong, and that passed screening.

    Attributes:
        id: As in candidates.csv.
        label: The index of the class that the image is meant to show.
        predicted: The classifier's answer; -1 if that is none of the classes.
        confidence: Its probability for that answer.
        score: The referee's estimate that a person sees `label`; None without a referee.
        stability: The share of small shifts and rotations under which it stays misclassified.
    """

    run: "Run" = field(compare=False)
    id: str
    arm: int  # an index of `Run.arms`
    label: int
    number: int  # the integer of its seed
    predicted: int
    model_label: str | None  # the model's name for a prediction that is none of the classes
    confidence: float
    class_probability: float
    score: float | None
    stability: float | None
    ssim: float | None
    l2: float | None
    image_key: str  # for `Run.pixels` and `Run.png`
    source_key: str | None  # the random control and a field photo have no source
    inner_key: str | None  # of the last image that was still classified correctly
    source_file: str | None  # if it, or its source, is one of the user's files
    _recipes: _Recipes | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        name = self.run.class_names[self.label]
        return f"<Candidate {self.id}: {name} read as {self.predicted_name}>"

    @property
    def image(self) -> Image.Image:
        """Exactly the pixels that were classified, as a PIL image."""
        return Image.fromarray(without_grey_axis(self.run.pixels(self.image_key)))

    @property
    def source(self) -> Image.Image | None:
        """The image that the probe started from. The random control and field photos have none."""
        if self.source_key is None:
            return None
        return Image.fromarray(without_grey_axis(self.run.pixels(self.source_key)))

    @property
    def verdict(self) -> str | None:
        """What people had decided when `open_run` read the run.

        It is "valid", "classifier_right", "relabelled", "unrecognisable" or "disputed", and None
        until enough of them have answered.
        """
        return self.run.verdicts.get(self.id)

    @property
    def probe(self) -> str:
        """The probe that found it."""
        return self.run.arms[self.arm].probe

    @property
    def predicted_name(self) -> str:
        return class_name(self.predicted, self.run.class_names, self.model_label)

    @property
    def is_estimated_valid(self) -> bool:
        """Whether the run has a referee, and that accepts the image."""
        return self.run.settings.referee.accepts(self.score)

    @property
    def seed(self) -> Seed:
        return Seed(self.label, self.number)

    @property
    def psi(self) -> float:
        """`recipe.psi`, read for all of the run's candidates at once."""
        return self._get_changes().psi

    @property
    def conditions(self) -> tuple[tuple[str, float], ...]:
        """`recipe.conditions`, read for all of the run's candidates at once."""
        return self._get_changes().conditions

    @property
    def original_key(self) -> str | None:
        """The key of the photo that a diffusion model varied to draw the source."""
        is_variation = self.source_file and self.run.settings.generator.file
        return self._get_changes().photo if is_variation else None

    @property
    def recipe(self) -> Recipe:
        """How the image was drawn."""
        return Recipe.from_json(self._get_recipes().recipe)

    @property
    def source_recipe(self) -> Recipe | None:
        text = self._get_recipes().source
        return Recipe.from_json(text) if text else None

    @property
    def inner_recipe(self) -> Recipe | None:
        text = self._get_recipes().inner
        return Recipe.from_json(text) if text else None

    def to_row(self) -> dict[str, Any]:
        """Return its row of candidates.csv, without the columns that do not apply to it."""
        arm = self.run.arms[self.arm]
        recipe = self.recipe
        conditions = ";".join(f"{name}={severity:g}" for name, severity in recipe.conditions)
        row = {
            "id": self.id,
            "file": f"candidates/{self.id}.png",
            "probe": arm.probe,
            "class": self.label,
            "seed": self.number,
            "predicted": self.predicted,
            "class_name": self.run.class_names[self.label],
            "predicted_name": self.predicted_name,
            "arm": arm.name,
            "schedule": arm.schedule,
            "psi": recipe.psi,
            "psi_accept": self._get_recipes().psi_accept,
            "centre": recipe.centre,
            "cutoff": recipe.cutoff,
            "image": self.image_key,
            "source_file": self.source_file,
            "conditions": conditions or None,
        }
        for name in ("confidence", "class_probability", "ssim", "l2", "score", "stability"):
            value = getattr(self, name)
            row[name] = None if value is None else round(value, 4)
        return row | self._describe_step(recipe)

    def _describe_step(self, recipe: Recipe) -> dict[str, Any]:
        """Return the columns that say how far the probe went from the source."""
        if recipe.offset:
            return {"moved": round(recipe.offset.distance, 4)}
        inner = self.inner_recipe
        if recipe.mix:
            return {
                "donor_class": recipe.mix.donor.label,
                "donor_seed": recipe.mix.donor.number if self.run.settings.generator.file else None,
                "layers": " ".join(map(str, recipe.mix.layers)) or None,
                "lambda": recipe.mix.weight,
                "inner_lambda": inner.mix.weight if inner and inner.mix else 0.0,
            }
        if inner and not recipe.conditions:
            return {"psi_flip": recipe.psi, "inner_psi": inner.psi}
        return {}

    def _get_changes(self) -> _Changes:
        if self._recipes is None and self.id in self.run._changes:
            return self.run._changes[self.id]
        return _Changes.of(self.recipe)

    def _get_recipes(self) -> _Recipes:
        if self._recipes:
            return self._recipes
        complete = self.run.find(self.id)
        if complete is None or complete._recipes is None:
            raise InputError(f"A search has just changed {self.run.path}. Run the command again.")
        return complete._recipes


class Run(ImageList[Candidate]):
    """A run as it was when `open_run` read it. A notebook shows it as a grid of pictures.

    Attributes:
        path: The run folder.
        class_names: The readable name of each class, by index.
        data_names: The names that the data gives them, such as those of their folders.

    Example:
        >>> images = [candidate.image for candidate in gen_testing.open_run("runs/mnist")]
    """

    _columns = (*COLUMNS, "label", "verdict")
    verdicts: Mapping[str, str]  # by id. Only a detached run has them.

    def __init__(self, store: Store) -> None:
        """Each property is read from `store` on first use, and then kept."""
        self.store = store
        self.settings: Settings = store.settings()
        self.path = store.folder
        self.class_names = list(self.settings.readable_names)
        self.data_names = list(self.settings.names)
        self._absolute_path = store.folder.absolute()
        self._blocks: dict[int, tuple[object, list[Candidate]]] = {}

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates, in the order of candidates.csv."""
        return self._items

    @cached_property
    def _items(self) -> list[Candidate]:  # type: ignore[override]
        candidates = [candidate for block in self.read_blocks().values() for candidate in block]
        return sorted(candidates, key=attrgetter("arm", "label", "number", "id"))

    @cached_property
    def arms(self) -> list[StoredArm]:
        return list(map(StoredArm._make, self.store.rows(_ARMS)))

    @cached_property
    def models(self) -> dict[str, dict[str, Any]]:
        """The `name` and the `sha256` of each model, by its role."""
        return self.store.meta("models")

    @cached_property
    def domain(self) -> Domain:
        return self.store.domain()

    @property
    def has_referee(self) -> bool:
        return "referee" in self.models

    @property
    def has_true_examples(self) -> bool:
        """Without labelled photos, a field run's examples have only the classifier's word."""
        return not (self.settings.has_field and self.settings.scan.unlabelled)

    @cached_property
    def seeds_searched(self) -> int:
        return self.store.count_seeds()

    @property
    def seeds_planned(self) -> int:
        return len(self.settings.search.seeds) * self.settings.seeds_per_integer

    @cached_property
    def target_reached(self) -> bool:
        target = self.settings.search.target
        return target is not None and self.store.count_candidates() >= target

    @property
    def is_complete(self) -> bool:
        return self.target_reached or self.seeds_searched == self.seeds_planned

    def name_answer(self, predicted: int, *keys: str | None) -> str:
        """Name the prediction for an image, which any of these keys or SHA-256s identifies."""
        labels = (self._model_labels.get(key or "") for key in keys)
        return class_name(predicted, self.class_names, next(filter(None, labels), None))

    @cached_property
    def _model_labels(self) -> dict[str, str]:
        with self._reading() as store:
            return dict(map(tuple, store.rows("SELECT image, label FROM model_labels")))

    def pixels(self, key: str) -> Pixels:
        with self._reading() as store:
            return store.pixels(key)

    def png(self, key: str) -> bytes:
        with self._reading() as store:
            return store.png(key)

    def read_blocks(self) -> dict[int, list[Candidate]]:
        """Return the candidates of each block as they are now, while a search may go on.

        A block that has not changed since the last call has the same list object as then.
        """
        for row in self.store.rows("SELECT * FROM blocks"):
            number = row["block"]
            state = tuple(row)  # changes when the block gains seeds or classes
            if number not in self._blocks or self._blocks[number][0] != state:
                rows = self.store.rows(_OF_BLOCK, number)
                self._blocks[number] = (state, [Candidate(self, *values) for values in rows])
        return {number: candidates for number, (_, candidates) in self._blocks.items()}

    def iter_with_recipes(self) -> Iterator[Candidate]:
        """Yield the candidates in order, without keeping them. Their recipes cost no query."""
        ids = [name for (name,) in self.store.db.execute(_IDS)]
        return self._read_with_recipes(ids, _WITH_RECIPES)

    def find(self, name: str) -> Candidate | None:
        """Return the flip with this id, even if it failed screening."""
        return next(self._read_with_recipes([name], _WITH_RECIPES), None)

    def named(self, ids: str | Iterable[str]) -> list[Candidate]:
        """Return the candidates with these ids. A text may hold several, with commas."""
        given = ids.split(",") if isinstance(ids, str) else ids
        names = [name.strip() for name in given]
        candidates = self._read_with_recipes(names, _WITH_RECIPES + "AND failed IS NULL")
        by_id = {candidate.id: candidate for candidate in candidates}
        for name in names:
            if name not in by_id:
                raise InputError(
                    f"{self.path} has no candidate {name!r}. Take an id from candidates.csv."
                )
        return [by_id[name] for name in names]

    def detach(self, verdicts: Mapping[str, str]) -> None:
        """Read all but the images, so that the run outlives its store and can be pickled."""
        self.verdicts = verdicts
        self._blocks = {}
        self._items = list(self.iter_with_recipes())
        for candidate in self._items:
            candidate.to_row()  # a damaged value raises here, where the store can explain it
        for name in ("arms", "models", "domain", "seeds_searched", "target_reached"):
            getattr(self, name)
        del self.store

    def _reading(self) -> AbstractContextManager[Store]:
        if hasattr(self, "store"):
            return nullcontext(self.store)
        return open_store(self._absolute_path)

    def _read_with_recipes(self, ids: Sequence[str], query: str) -> Iterator[Candidate]:
        """Read in pages, which saves memory and lets others write."""
        for start in range(0, len(ids), _PAGE):
            # SQLite cannot take undecodable text.
            page = list(filter(str.isascii, ids[start : start + _PAGE]))
            rows = self.store.rows(query.format(", ".join("?" * len(page))), *page)
            by_id = {row["id"]: row for row in rows}
            for name in page:
                if name in by_id:
                    *values, recipe, source, inner, psi_accept = by_id[name]
                    values.append(_Recipes(recipe, source, inner, psi_accept))
                    yield Candidate(self, *values)

    @cached_property
    def _changes(self) -> dict[str, _Changes]:
        changes = {}
        query = "SELECT id, recipe FROM flips WHERE block = ? AND failed IS NULL"
        for block in self.store.blocks():
            for name, text in self.store.rows(query, block):
                changes[name] = _Changes.of(Recipe.from_json(text))
        return changes

    def _to_row(self, item: Candidate) -> dict[str, Any]:
        return item.to_row() | {"label": item.label, "verdict": item.verdict}


@contextmanager
def reading_runs(folders: Iterable[PathLike]) -> Iterator[list[Run]]:
    """Open each run once, even if it is named twice."""
    with open_stores(folders) as stores:
        yield list(map(Run, stores))


@contextmanager
def reading_run(folder: PathLike) -> Iterator[Run]:
    with reading_runs([folder]) as (run,):
        yield run
