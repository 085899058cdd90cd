"""What the validator's screen asks of the server.

A reply holds an opaque id, pixels and the validator's own progress, and nothing else.
"""

from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from gen_testing.images import data_uri, decode_png
from gen_testing.utils.pictures import encode_picture
from gen_testing.validation.panel.logins import Logins
from gen_testing.validation.panel.study_id import OtherStudyError
from gen_testing.validation.queue import Queue
from gen_testing.validation.short_lists import EXAMPLE_PIXELS
from gen_testing.validation.votes import clean_name

_PRACTICE = 5


class Caller(BaseModel):
    name: str
    password: str = ""
    study: str | None = None  # the id from /panel/study; a request without one is not checked


class Undo(Caller):
    id: str


class Answer(Undo):
    answer: Annotated[int, Field(strict=True)]
    seconds: Annotated[float, Field(ge=0, le=1e9)] | None = None
    options: Annotated[list[int], Field(max_length=1000)] | None = None  # the short list shown


def build_validator_api(queue: Queue, lock: Lock, logins: Logins | None, study: str) -> APIRouter:
    router, annotations = APIRouter(prefix="/panel"), queue.annotations
    store = annotations.runs[0].store
    practice, short_lists = store.examples("practice"), queue.short_lists
    practice = practice[:: -max(len(practice) // _PRACTICE, 1)][:_PRACTICE]

    def describe(labels: tuple[int, ...]) -> list[tuple[int, str | None]]:
        assert short_lists
        return list(zip(labels, short_lists.get_pictures(labels), strict=True))

    # With short lists, each image brings the examples that it needs.
    examples = [] if short_lists else store.examples("example")
    introduction: dict[str, Any] = {
        "classes": annotations.names,
        "size": max(shape := store.domain().shape[:2]),
        "shape": shape,
        "examples": [
            [label, encode_picture(decode_png(png), side=EXAMPLE_PIXELS)] for label, png in examples
        ],
        "practice": [[label, data_uri(png)] for label, png in practice],
    }
    if short_lists:
        lists = (short_lists.fill("practice", {label}) for label, _ in practice)
        introduction["practice_options"] = list(map(describe, lists))

    def identify(caller: Caller, request: Request) -> str:
        if caller.study not in (None, study):
            raise OtherStudyError
        name, address = clean_name(caller.name), request.client.host if request.client else ""
        return logins.check(name, caller.password, address) if logins else name

    def turn(name: str, *, stale: bool = False) -> dict[str, Any]:
        item, previous, answered, left = queue.turn(name)
        options = {"options": describe(short_lists.choose(item))} if short_lists and item else {}
        return options | {
            "id": item and item.blind_id,
            "image": item and data_uri(annotations.read_png(item)),
            "previous": previous and previous.blind_id,
            "answered": answered,
            "left": left,
            "stale": stale,
        }

    @router.get("/study")
    async def get_study() -> dict[str, str]:
        return {"study": study}

    @router.post("/start")
    def start(caller: Caller, request: Request) -> dict[str, Any]:
        with lock:
            return introduction | {"name": identify(caller, request)}

    @router.post("/next")
    def next_image(caller: Caller, request: Request) -> dict[str, Any]:
        with lock:
            return turn(identify(caller, request))

    @router.post("/answer")
    def answer(given: Answer, request: Request) -> dict[str, Any]:
        with lock:
            name = identify(given, request)
            is_new = queue.answer(name, given.id, given.answer, given.seconds, given.options)
            return turn(name, stale=not is_new)

    @router.post("/undo")
    def undo(given: Undo, request: Request) -> dict[str, Any]:
        with lock:
            name = identify(given, request)
            return turn(name, stale=not queue.undo(name, given.id))

    @router.post("/leave")
    def leave(caller: Caller, request: Request) -> dict[str, Any]:
        with lock:
            queue.leave(identify(caller, request))
        return {}

    return router
