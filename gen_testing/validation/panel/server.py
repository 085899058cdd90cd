"""`Panel`: the server behind `annotate`."""

import os
import secrets
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Self

from gen_testing.config.request import ClassifierLike
from gen_testing.errors import InputError, suggest
from gen_testing.utils.paths import PathLike, as_path
from gen_testing.validation.annotations import open_annotations
from gen_testing.validation.panel.logins import Logins
from gen_testing.validation.queue import Queue
from gen_testing.validation.study_setup import prepare_judging
from gen_testing.validation.votes import ORDERS, ORIGINS, REHEARSAL


class Panel:
    """The panel of some runs. Leaving a `with` block closes it.

    Attributes:
        url: The address for validators.
        lead_url: The address of the study lead's page, which holds its key.
        images: The number of images to judge.
        validators: How many validators see each.
        is_sample: Whether the images are a random sample of the candidates.
    """

    def __init__(
        self,
        runs: Sequence[PathLike],
        *,
        host: str,
        port: int,
        logins: PathLike | None,
        validators: int | None,
        sample: int | None,
        origin: str,
        order: str,
        classifier: ClassifierLike | None,
        full_list: bool,
    ) -> None:
        """Check the request, take the port, and build the pages. Nothing is served yet."""
        import uvicorn  # late, since importing the package needs no web framework

        from gen_testing.validation.panel.middleware import LEAD, AccessMiddleware, is_loopback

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
            self._listener = stack.enter_context(_listen(host, port))
            queue = Queue(annotations, origin, order, full_list=full_list)
            annotations.is_rehearsal = origin == REHEARSAL
            prepare_judging(annotations, validators, sample)
            annotations.share_votes()
            os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # read when Gradio is imported

            from gen_testing.validation.panel.app import build_app

            pages = build_app(queue, known, classifier)
            stack.callback(annotations.share_votes)
            self._stack = stack.pop_all()

        key = secrets.token_urlsafe(16)
        port = self._listener.getsockname()[1]
        app = AccessMiddleware(pages, key, port, has_logins=bool(known))
        config = uvicorn.Config(
            app, log_level="error", access_log=False, ws="none", timeout_graceful_shutdown=2
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self.serve, daemon=True)
        self.url = f"http://{_url_host(host)}:{port}/"
        self.lead_url = f"{self.url.removesuffix('/')}{LEAD}/?key={key}"
        self.images = len(annotations.asked)
        self.validators = annotations.validators
        self.is_sample = annotations.is_sample

    def serve(self) -> None:
        """Serve in this thread, until Ctrl-C or `close`."""
        with suppress(KeyboardInterrupt):
            self._server.run([self._listener])

    def start(self) -> None:
        """Serve in another thread."""
        self._thread.start()

    def wait(self) -> None:
        """Block until Ctrl-C, and then close the panel."""
        try:
            while self._thread.is_alive():
                self._thread.join(0.5)
        except KeyboardInterrupt:
            self.close()

    def close(self) -> None:
        """Stop serving. Every answer is already saved."""
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join()
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Panel for validators at {self.url}>"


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
