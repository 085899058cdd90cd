"""Find realistic images that a classifier gets wrong.

Only the names in `__all__` are public. `__init__.pyi` lists them, and each is imported on first
use, so that a subprocess that needs one module starts at once. None of them imports torch.
"""

import inspect

import lazy_loader

from gen_testing.utils.argument_types import check_types

__version__ = "0.2.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = _load(name)
    if inspect.isfunction(value):
        value = check_types(value)
        value.__module__ = __name__  # where pickle looks for it
    globals()[name] = value
    return value
