"""Middleware that checks the host, the lead's key, the path and the request's size.

Gradio would also serve uploads, files, a proxy and its API listing. None of them gets past.

A reverse proxy that serves the panel under a sub-path removes that path from each request and
names it in `X-Forwarded-Prefix`. It becomes the ASGI `root_path`, on which Gradio bases URLs.
"""

import hmac
import ipaddress
import re
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 64 * 1024
LEAD = "/lead"

_PAGE = re.compile(r"/|/config|/theme\.css|/(assets|static)(/[\w@+-][\w@+.-]*)+")
_VALIDATOR_CALL = re.compile(r"/panel/(study|start|next|answer|undo|leave)")
_LEAD_CALL = re.compile(r"/gradio_api/(run/predict|queue/join|queue/data)")
_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)*", re.ASCII)
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
_LOCKED = (
    "This view is for the study lead, and was locked. To open it again, use the link that "
    "`gen-testing annotate` printed."
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessMiddleware:
    def __init__(self, app: ASGIApp, lead_key: str, port: int, *, has_logins: bool) -> None:
        self._app = app
        self._key = lead_key
        self._has_logins = has_logins
        self._cookie = f"lead-{port}"  # browsers share cookies between ports
        self._session = lead_key  # the cookie's value. Locking changes it, which ends all sessions.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _POLICY  # nothing is fetched from elsewhere
                headers["Referrer-Policy"] = "same-origin"
                if "/assets/" not in scope["path"]:  # or Back would reopen a locked lead's view
                    headers["Cache-Control"] = "no-store"
            await send(message)

        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            request = Request(scope)
            prefix = request.headers.get("x-forwarded-prefix", "").removesuffix("/")
            app = self._intercept(request, prefix) or self._app
            await app(_add_prefix(scope, prefix), receive, send_with_headers)

    def _intercept(self, request: Request, prefix: str) -> Response | None:
        """The reply to a request that must not reach the app."""
        path = request.scope["path"]
        headers = request.headers
        # Without logins, another site must not reach us through a name that it points here.
        if not self._has_logins and not is_loopback(_parse_host(headers.get("host", ""))):
            return PlainTextResponse(
                "Open the panel by its loopback address, or give it --logins.", 403
            )
        if not _PREFIX.fullmatch(prefix):
            return PlainTextResponse(
                "X-Forwarded-Prefix must be one path, such as /study, of the letters A-Z and a-z, "
                "digits and . _ ~ -. Correct it in the proxy's configuration.",
                400,
            )
        if request.method not in ("GET", "HEAD"):
            if not headers.get("content-type", "").startswith("application/json"):
                return PlainTextResponse("Only JSON is accepted.", 415)
            length = headers.get("content-length", "")
            if not (length.isdecimal() and int(length) <= MAX_REQUEST_BYTES):
                return JSONResponse({"error": "The request is over the limit of 64 KiB."}, 413)

        if path == "/manifest.json":  # Gradio's pages link to it
            return JSONResponse({})
        if path == "/favicon.ico":  # a browser may ask before Gradio has added our <head>
            return Response(status_code=204)
        if path == LEAD or path.startswith(f"{LEAD}/"):
            return self._intercept_lead(request, prefix, path.removeprefix(LEAD))
        return None if _PAGE.fullmatch(path) or _VALIDATOR_CALL.fullmatch(path) else _not_found()

    def _intercept_lead(self, request: Request, prefix: str, path: str) -> Response | None:
        reply: Response
        lead = prefix + LEAD
        cookie = request.cookies.get(self._cookie, "")
        has_session = _is_same_secret(cookie, self._session)
        if _is_same_secret(request.query_params.get("key", ""), self._key):
            reply = RedirectResponse(f"{lead}/", 303)  # takes the key out of the address bar
            is_https = request.headers.get("x-forwarded-proto", "").startswith("https")
            reply.set_cookie(
                self._cookie,
                self._session,
                path=lead,
                secure=is_https,
                httponly=True,
                samesite="lax",
            )
        elif path == "/lock":
            if has_session:
                self._session = f"{self._key}.{secrets.token_urlsafe(8)}"
            reply = RedirectResponse(f"{prefix}/", 303)
            reply.delete_cookie(self._cookie, path=lead)
        elif path == "/locked":
            reply = PlainTextResponse(_LOCKED)
        elif path == "/alive":  # an open page asks whether its session still holds
            reply = Response(status_code=self._choose_session_status(cookie))
        elif not has_session:
            reply = PlainTextResponse(
                "This view is for the study lead, whose link has a key. The key changes at each "
                "start, so open the link that `gen-testing annotate` printed last.",
                403,
            )
        elif not path:
            reply = RedirectResponse(f"{lead}/", 303)  # the page's links are relative
        elif _PAGE.fullmatch(path) or _LEAD_CALL.fullmatch(path):
            return None
        else:
            reply = _not_found()
        return reply

    def _choose_session_status(self, cookie: str) -> int:
        """Return 204 for a session that holds, 423 after a lock, and 403 after a restart."""
        if _is_same_secret(cookie, self._session):
            return 204
        if not cookie or _is_same_secret(cookie.partition(".")[0], self._key):
            return 423
        return 403


def _is_same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _add_prefix(scope: Scope, prefix: str) -> Scope:
    """In ASGI, `path` includes `root_path`."""
    return {
        **scope,
        "root_path": prefix,
        "path": prefix + scope["path"],
        "raw_path": prefix.encode() + scope["raw_path"],
    }


def _parse_host(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _not_found() -> Response:
    return PlainTextResponse("Not found.", 404)
