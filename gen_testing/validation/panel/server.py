"""`annotate`: check the request, take the port, and serve."""

import os
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from gen_testing.errors import InputError, suggest
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.panel.logins import Logins
from gen_testing.validation.panel.middleware import LEAD, AccessMiddleware, is_loopback
from gen_testing.validation.queue import Queue
from gen_testing.validation.study_setup import prepare_judging
from gen_testing.validation.votes import ORDERS, ORIGINS


class Opened(NamedTuple):
    url: str
    lead_url: str
    images: int
    validators: int
    is_sample: bool


class Server:
    """Serves an app on a socket that is listening already."""

    def __init__(self, app: Any, listener: socket.socket) -> None:
        import uvicorn

        config = uvicorn.Config(
            app, log_level="error", access_log=False, ws="none", timeout_graceful_shutdown=2
        )
        self._uvicorn, self._listener = uvicorn.Server(config), listener

    def run(self) -> None:
        """Serve until Ctrl-C or `stop`."""
        with suppress(KeyboardInterrupt):
            self._uvicorn.run([self._listener])

    def stop(self) -> None:
        self._uvicorn.should_exit = True


@contextmanager
def open_panel(
    runs: Sequence[PathLike],
    *,
    host: str,
    port: int,
    logins: PathLike | None,
    validators: int | None,
    sample: int | None,
    origin: str,
    order: str,
    classifier: str | None,
    full_list: bool,
) -> Iterator[tuple[Opened, Server]]:
    """Check the request, take the port, and build the pages. The caller runs the server."""
    for name, value, choices in (("origin", origin, ORIGINS), ("order", order, ORDERS)):
        if value not in choices:
            raise InputError(f"{name} cannot be {value!r}. {suggest(str(value), choices)}")
    if logins is None and not is_loopback(host):
        raise InputError(
            f"On {host!r} others could answer under any name. Pass --logins FILE, with one "
            "`name,password` a line, or leave out --host."
        )
    known = None if logins is None else Logins(as_path(logins))
    with ExitStack() as stack:
        annotations = stack.enter_context(open_annotations(runs))
        listener = stack.enter_context(_listen(host, port))
        queue = Queue(annotations, origin, order, full_list=full_list)
        prepare_judging(annotations, validators, sample)
        annotations.share_votes()
        os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read when Gradio is imported

        from gen_testing.validation.panel.app import build_app

        key, port = secrets.token_urlsafe(16), listener.getsockname()[1]
        pages = build_app(queue, known, classifier)
        app = AccessMiddleware(pages, key, port, has_logins=bool(known))
        url = f"http://{_url_host(host)}:{port}"
        counts = len(annotations.asked), annotations.validators, annotations.is_sample
        yield Opened(f"{url}/", f"{url}{LEAD}/?key={key}", *counts), Server(app, listener)
        annotations.share_votes()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
    # Or a reply's body waits 40 ms for the acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url_host(host: str) -> str:
    if host in ("", "0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host
