"""The screen's markup, style and script, and the data that the script reads."""

from pathlib import Path
from typing import Any

from gen_testing.images import data_uri
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.templating import render
from gen_testing.validation.annotations import Annotations
from gen_testing.validation.questions import Question, Questions

STYLE = Path(__file__).with_name("screen.css")
_PRACTICE = 5


def render_screen(*, closing: str, notice: str = "") -> str:
    """Return the markup. `closing` follows the last image, and `notice` is always in view."""
    return render(Path(__file__).with_name("screen.html"), closing=closing, notice=notice)


def read_script() -> str:
    files = [Path(__file__).with_name(name) for name in ("controls.js", "screen.js")]
    return "".join(file.read_text(encoding="utf-8") for file in files)


def describe_study(annotations: Annotations, questions: Questions) -> dict[str, Any]:
    return {
        "classes": list(map(printable_line, annotations.names)),
        "shape": annotations.runs[0].domain.shape[:2],
        "examples": list_examples(questions),
        "practice": _describe_practice(questions),
    }


def describe_question(questions: Questions, question: Question) -> dict[str, Any]:
    described: dict[str, Any] = {}
    if question.options:
        pictures = questions.examples.get_pictures(question.options)
        described["options"] = list(zip(question.options, pictures, strict=True))
    if question.other_labels:
        described["other_labels"] = list_other_labels(question)
    return described


def list_other_labels(question: Question) -> list[tuple[int, str]]:
    return [(answer, printable_line(name)) for answer, name in question.other_labels.items()]


def list_examples(questions: Questions) -> list[tuple[int, str]]:
    """Return the class and the picture of each example. A short list brings its own."""
    return [] if questions.has_short_lists else questions.examples.list_pictures()


def _describe_practice(questions: Questions) -> list[tuple[int, str, dict[str, Any]]]:
    """Return the class, the image and the question of a few practice images."""
    examples = questions.examples
    step = max(len(examples.practice) // _PRACTICE, 1)
    images = list(examples.practice)[::-step][:_PRACTICE]
    return [
        (
            examples.practice[image],
            data_uri(examples.read_png(image)),
            describe_question(questions, questions.ask_practice(image)),
        )
        for image in images
    ]
