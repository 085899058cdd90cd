"""What the validator's screen asks of the server.

A reply holds an opaque id, pixels and the validator's own progress, and nothing else.
"""

from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from gen_testing.images import data_uri
from gen_testing.validation.panel.logins import Logins
from gen_testing.validation.panel.study_id import OtherStudyError
from gen_testing.validation.queue import Queue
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


def build_validator_api(queue: Queue, lock: Lock, logins: Logins | None, study: str) -> APIRouter:
    router, annotations = APIRouter(prefix="/panel"), queue.annotations
    store = annotations.runs[0].store
    practice = store.examples("practice")
    introduction = {
        "classes": annotations.names,
        "size": max(shape := store.domain().shape[:2]),
        "shape": shape,
        "examples": [[label, data_uri(png)] for label, png in store.examples("example")],
        "practice": [
            [label, data_uri(png)]
            for label, png in practice[:: -max(len(practice) // _PRACTICE, 1)][:_PRACTICE]
        ],
    }

    def identify(caller: Caller, request: Request) -> str:
        if caller.study not in (None, study):
            raise OtherStudyError
        name, address = clean_name(caller.name), request.client.host if request.client else ""
        return logins.check(name, caller.password, address) if logins else name

    def turn(name: str, *, stale: bool = False) -> dict[str, Any]:
        item, previous, answered, left = queue.turn(name)
        return {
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
            return turn(name, stale=not queue.answer(name, given.id, given.answer, given.seconds))

    @router.post("/undo")
    def undo(given: Undo, request: Request) -> dict[str, Any]:
        with lock:
            name = identify(given, request)
            return turn(name, stale=not queue.undo(name, given.id))

    return router
