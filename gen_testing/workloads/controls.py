"""The explorer's controls for a workload, described without any user interface or model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from gen_testing.config.request import ClassifierLike, Request
from gen_testing.config.schema import Settings
from gen_testing.images import Pixels
from gen_testing.probes.trial import Render
from gen_testing.sources.recipe import Recipe

if TYPE_CHECKING:
    from gen_testing.probes.evaluator import Evaluator

Values = Mapping[str, Any]  # by the controls' keys


class Control(NamedTuple):
    key: str
    kind: Literal["Dropdown", "Number", "Radio", "Slider", "Textbox"]
    label: str
    value: Any
    options: Mapping[str, Any] = {}  # further arguments of Gradio's component of that kind

    def read(self, given: Any) -> Any:
        """Return what the browser's value stands for. It may be half typed, or empty."""
        if given is None:
            return self.value
        if self.kind == "Slider":
            return min(max(given, self.options["minimum"]), self.options["maximum"])
        return round(given) if self.kind == "Number" else given


class Loaded(NamedTuple):
    """The candidate that the explorer starts from."""

    recipe: Recipe
    source: tuple[Recipe, Pixels] | None  # the random control has none


class Pair(NamedTuple):
    before: Render | None
    after: Render
    caption: str  # says how they differ


class Controls(ABC):
    """`runs` holds the settings of each run in the panel."""

    needs_candidate = False  # it can only vary a stored candidate, and so has no choice of run
    opens_on_candidate = False  # although it does not need one

    def __init__(self, runs: Sequence[Settings]) -> None:
        self.runs = runs

    @abstractmethod
    def list_rows(self) -> list[list[Control]]: ...

    @abstractmethod
    def values_for(self, recipe: Recipe) -> Values:
        """Return the values at which this recipe appears. Other controls get their first value."""

    def request(self, settings: Settings, classifier: ClassifierLike | None) -> Request:
        """Return the request with which a run's models are loaded. It must load no user's code."""
        return Request.read(None, None, classifier)

    @abstractmethod
    def draw(
        self, evaluator: "Evaluator", settings: Settings, values: Values, loaded: Loaded | None
    ) -> Pair:
        """Classify the image at these values, and the one that it is to be compared with."""
