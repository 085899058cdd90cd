"""The two Gradio pages and the validator's API, as one application."""

import sqlite3
from pathlib import Path
from threading import Lock

import gradio as gr
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from gen_testing.config.request import ClassifierLike
from gen_testing.errors import InputError
from gen_testing.utils.templating import render
from gen_testing.validation.panel.api import OtherStudyError, build_validator_api, compute_study_id
from gen_testing.validation.panel.lead_page import build_lead_page
from gen_testing.validation.panel.logins import LoginError, Logins
from gen_testing.validation.panel.middleware import LEAD
from gen_testing.validation.queue import Queue
from gen_testing.validation.screen.content import STYLE, read_script, render_screen
from gen_testing.validation.votes import REHEARSAL

_ASSETS = Path(__file__).with_name("assets")
_NOTICES = {
    REHEARSAL: "Rehearsal: no answer counts",
    "model": "These answers are stored as a model's",
}
_CLOSING = (
    "Your answers are saved. If more images need you, they appear here while this page is open."
)


def build_app(
    queue: Queue, logins: Logins | None, classifier: ClassifierLike | None = None
) -> FastAPI:
    lock = Lock()
    has_logins = logins is not None
    study = compute_study_id(queue, has_logins=has_logins)
    app = FastAPI(openapi_url=None)
    app.include_router(build_validator_api(queue, lock, logins, study))

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        status = error.status if isinstance(error, LoginError) else 400
        return JSONResponse({"error": str(error)}, status)

    @app.exception_handler(OtherStudyError)
    def conflict(_: Request, error: OtherStudyError) -> JSONResponse:
        return JSONResponse({"error": str(error)}, 409)

    @app.exception_handler(RequestValidationError)
    def malformed(_request: Request, _error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"error": "The request is malformed. Reload the page."}, 400)

    @app.exception_handler(sqlite3.DatabaseError)
    def unsaved(_: Request, error: sqlite3.DatabaseError) -> JSONResponse:
        return JSONResponse({"error": f"The run cannot be written ({error})."}, 503)

    lead_page = build_lead_page(queue, lock, classifier, study)
    _mount(app, lead_page, LEAD, [_ASSETS / "lead.css"], study)
    validator_page = _build_validator_page(study, queue.origin, has_logins=has_logins)
    _mount(app, validator_page, "/", [STYLE, _ASSETS / "validator.css"], study)
    return app


def _build_validator_page(study: str, origin: str, *, has_logins: bool) -> gr.Blocks:
    """One component that talks to the API itself, since each key must be answered at once."""
    script = (_ASSETS / "validator.js").read_text(encoding="utf-8")
    screen = render_screen(closing=_CLOSING, notice=_NOTICES.get(origin, ""))
    markup = render(_ASSETS / "validator.html", study=study, has_logins=has_logins, screen=screen)
    with gr.Blocks(title="Which class is this?", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(
            html_template=markup,
            js_on_load=read_script() + script,
            apply_default_css=False,
        )
    blocks: gr.Blocks = page
    return blocks


def _mount(app: FastAPI, page: gr.Blocks, path: str, styles: list[Path], study: str) -> None:
    # The usual theme would fetch its fonts from elsewhere.
    theme = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    theme.set(body_text_color_subdued="*neutral_600")
    gr.mount_gradio_app(
        app,
        page,
        path,
        theme=theme,
        css_paths=styles,
        head=render(_ASSETS / "head.html", study=study, is_lead=path == LEAD),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        pwa=False,
    )
