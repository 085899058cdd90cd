"""Notes and warnings. They go to the logger `gen_testing`, which prints them on stderr."""

import logging
import sys

from gen_testing.utils.formatting import printable

logger = logging.getLogger("gen_testing")


class _StderrHandler(logging.Handler):
    """Prints to the current `sys.stderr`, unless the caller's root logger prints there already."""

    def emit(self, record: logging.LogRecord) -> None:
        streams = (getattr(handler, "stream", None) for handler in logging.root.handlers)
        if not (logger.propagate and sys.stderr in streams):
            prefix = "Warning: " if record.levelno >= logging.WARNING else ""
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


logger.addHandler(_StderrHandler())
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def note(message: str) -> None:
    """Log what is being done, or how an input was read."""
    logger.info("%s", printable(message), stacklevel=2)


def warn(message: str) -> None:
    """Log something that may make a result wrong or incomplete."""
    logger.warning("%s", printable(message), stacklevel=2)
