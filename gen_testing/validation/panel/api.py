"""What the validator's screen asks of the server.

A reply holds an opaque id, pixels and the validator's own progress, and nothing else.
"""

import hashlib
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from gen_testing.errors import InputError
from gen_testing.images import data_uri
from gen_testing.validation.panel.logins import Logins
from gen_testing.validation.questions import Questions
from gen_testing.validation.queue import Queue
from gen_testing.validation.screen.content import (
    describe_question,
    describe_study,
    list_examples,
)
from gen_testing.validation.votes import clean_name


class Caller(BaseModel):
    name: str
    password: str = ""
    study: str | None = None  # the id from /panel/study; a request without one is not checked
    examples_id: str | None = None  # of the examples that the page shows


class Undo(Caller):
    id: str


class Answer(Undo):
    answer: Annotated[int, Field(strict=True)]
    seconds: Annotated[float, Field(ge=0, le=1e9)] | None = None
    options: Annotated[list[int], Field(max_length=1000)] | None = None  # the short list shown


class OtherStudyError(InputError):
    def __init__(self) -> None:
        super().__init__("This page belongs to another study, so nothing was changed. Reload it.")


def compute_study_id(queue: Queue, *, has_logins: bool) -> str:
    """Hash all that an open page relies on, to tell a page of another study apart.

    It stays the same after a restart with the same arguments, so an answer that was being sent
    is still accepted. More candidates, validators or logins do not change it.
    """
    runs = sorted(
        (
            str(run.path.resolve()),
            [run.models[model]["sha256"] for model in ("generator", "classifier")],
            run.domain,
        )
        for run in queue.annotations.runs
    )
    described = ascii((runs, queue.origin, queue.order, has_logins))
    if queue.questions.has_short_lists:
        described += " short lists"
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _compute_examples_id(questions: Questions) -> str:
    if questions.has_short_lists:  # each image brings the examples that it needs
        return ""
    return hashlib.sha256(ascii(questions.examples.by_class).encode()).hexdigest()[:12]


def build_validator_api(queue: Queue, lock: Lock, logins: Logins | None, study: str) -> APIRouter:
    router = APIRouter(prefix="/panel")
    annotations = queue.annotations
    questions = queue.questions

    def identify(caller: Caller, request: Request) -> str:
        if caller.study not in (None, study):
            raise OtherStudyError
        name = clean_name(caller.name)
        address = request.client.host if request.client else ""
        return logins.check(name, caller.password, address) if logins else name

    def turn(caller: Caller, name: str, *, stale: bool = False) -> dict[str, Any]:
        item, previous, answered, left = queue.turn(name)
        reply: dict[str, Any] = {
            "id": item and item.blind_id,
            "image": item and data_uri(annotations.read_png(item)),
            "previous": previous and previous.blind_id,
            "answered": answered,
            "left": left,
            "stale": stale,
        }
        if item:
            reply |= describe_question(questions, questions.ask(item))
        # A search that is going on may have made an example the source of a candidate.
        examples_id = _compute_examples_id(questions)
        if caller.examples_id not in (None, examples_id):
            reply |= {"examples": list_examples(questions), "examples_id": examples_id}
        return reply

    @router.get("/study")
    async def get_study() -> dict[str, str]:
        return {"study": study}

    @router.post("/start")
    def start(caller: Caller, request: Request) -> dict[str, Any]:
        with lock:
            name = identify(caller, request)
            annotations.refresh()
            questions.update()
            return describe_study(annotations, questions) | {
                "name": name,
                "examples_id": _compute_examples_id(questions),
            }

    @router.post("/next")
    def next_image(caller: Caller, request: Request) -> dict[str, Any]:
        with lock:
            return turn(caller, identify(caller, request))

    @router.post("/answer")
    def answer(given: Answer, request: Request) -> dict[str, Any]:
        with lock:
            name = identify(given, request)
            is_new = queue.answer(name, given.id, given.answer, given.seconds, given.options)
            return turn(given, name, stale=not is_new)

    @router.post("/undo")
    def undo(given: Undo, request: Request) -> dict[str, Any]:
        with lock:
            name = identify(given, request)
            return turn(given, name, stale=not queue.undo(name, given.id))

    @router.post("/leave")
    def leave(caller: Caller, request: Request) -> dict[str, Any]:
        with lock:
            queue.leave(identify(caller, request))
        return {}

    return router
