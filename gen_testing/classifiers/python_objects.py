"""`module:attribute` and `file.py:attribute`: a model, a factory of one, or a function."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from gen_testing.errors import InputError, last_user_frame, one_line, suggest
from gen_testing.utils.paths import is_file

WEIGHTS_ALONE = (
    "Write a function that builds or loads the model and returns it, and pass "
    "--classifier file.py:function. Or export the model as ONNX."
)


def import_model(source: str, attribute: str) -> Callable[..., Any]:
    """Whatever can be called without arguments is a factory, and is called once."""
    name = f"{source}:{attribute}"
    with _users_code(name):
        found: Any = _module(source)
        for part in attribute.split("."):
            if not hasattr(found, part):
                public = [key for key in dir(found) if not key.startswith("_")]
                raise InputError(f"{source} has no {part!r}. {suggest(part, public[:40])}")
            found = getattr(found, part)
        if _is_factory(found):
            found = found()
    return as_model(found, name)


def as_model(found: Any, name: str) -> Callable[..., Any]:
    if isinstance(found, Mapping):
        raise InputError(f"The classifier {name} is a state dict, not a model. {WEIGHTS_ALONE}")
    model: Callable[..., Any] = getattr(found, "predict_proba", found)  # as scikit-learn has it
    if not callable(model) and hasattr(found, "predict"):
        raise InputError(
            f"The classifier {name} has no predict_proba, and labels alone are too little to "
            "search by. Make it give probabilities (for an SVC, probability=True)."
        )
    if not callable(model):
        raise InputError(
            f"The classifier {name} gives a {type(found).__name__}, which cannot be called. Name "
            "a model, a function that returns one, or a function from images to scores."
        )
    return model


def _module(source: str) -> ModuleType:
    """Its neighbours can be imported, as they can when Python runs a script."""
    folder = str(Path(source).parent if source.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    if not source.endswith(".py"):
        return importlib.import_module(source)
    if not is_file(Path(source)):
        raise InputError(f"The classifier's file {source} does not exist. Check its name.")
    name = f"_classifier_{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:12]}"
    spec = spec_from_file_location(name, source)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # From the source: cached bytecode misses an edit made within the same second.
    exec(compile(Path(source).read_bytes(), source, "exec", dont_inherit=True), vars(module))
    return module


def _is_factory(found: Any) -> bool:
    if inspect.isclass(found):
        return True
    if isinstance(found, torch.nn.Module) or not callable(found):
        return False
    try:
        signature = inspect.signature(found)
        signature.bind()
    except (TypeError, ValueError):
        return False
    return all(p.kind != p.VAR_POSITIONAL for p in signature.parameters.values())


@contextmanager
def _users_code(name: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # stdout may be for JSON alone
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frame = last_user_frame(error)
        place = f" at {frame.filename}, line {frame.lineno}" if frame else ""
        raise InputError(
            f"Loading the classifier {name} raised {type(error).__name__}{place}: "
            f"{one_line(error)}. Mend that, or name a function that needs no arguments and "
            "returns the model."
        ) from error
