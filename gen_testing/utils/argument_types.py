"""Check a public function's arguments against its annotations."""

import functools
import inspect
import os
import re
import reprlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from gen_testing.errors import InputError

_Function = TypeVar("_Function", bound=Callable[..., Any])

_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    Mapping: "a dict",
    Callable: "a callable",
}


def check_types(function: _Function) -> _Function:
    """Return a function that raises InputError for an argument of a wrong type.

    NumPy's and torch's numbers and arrays are taken for Python's numbers and lists.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(_check(each, parameter) for each in value)
            elif parameter.kind is not parameter.VAR_KEYWORD:
                bound.arguments[name] = _check(value, parameter)
        return function(*bound.args, **bound.kwargs)

    return cast(_Function, checked)


def _check(value: Any, parameter: inspect.Parameter) -> Any:
    hint = parameter.annotation
    if hint is parameter.empty or _fits(value, hint):
        return value
    converted = _to_builtin(value)
    if _fits(converted, hint):
        return converted
    choices = [choice for choice in _list_choices(hint) if choice is not NoneType]
    *others, last = dict.fromkeys(map(_describe, choices))
    takes = f"{', '.join(others)} or {last}" if others else last
    if parameter.kind is parameter.VAR_POSITIONAL:
        takes += " in each of its arguments"
    raise InputError(f"`{parameter.name}` takes {takes}, not {_name_value(value)}.")


def _name_value(value: object) -> str:
    if value is None:
        return "None"
    kind = type(value)
    if kind.__module__ != "builtins":
        return f"an object of the class {kind.__name__}"
    return " ".join(f"the {kind.__name__} {reprlib.repr(value)}".split())


def _to_builtin(value: Any) -> Any:
    if isinstance(value, list | tuple | set):
        return list(map(_to_builtin, value))
    if isinstance(value, float) and value.is_integer():  # such as 1e3
        return int(value)
    return value.tolist() if hasattr(type(value), "tolist") else value


def _list_choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _fits(value: object, hint: Any) -> bool:
    return any(_fits_choice(value, choice) for choice in _list_choices(hint))


def _fits_choice(value: object, hint: Any) -> bool:
    kind = get_origin(hint) or hint
    if kind is Literal:  # the function itself names the nearest choice
        return isinstance(value, str)
    if kind is bool:
        return isinstance(value, int) and value in (0, 1)
    if kind in (int, float):
        return isinstance(value, int | kind) and not isinstance(value, bool)
    if kind in (Sequence, Iterable):
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Collection | kind):
            return False
        if isinstance(value, range):  # it may be very long
            return _fits(0, get_args(hint)[0])
        if hasattr(value, "shape"):  # an array is converted first, and a table is no list
            return False
        return not isinstance(value, Collection) or all(_fits(v, get_args(hint)[0]) for v in value)
    if kind is Callable:  # `as_model` takes scikit-learn's models, and explains a state dict
        is_estimator = hasattr(value, "predict_proba") or hasattr(value, "predict")
        return callable(value) or is_estimator or isinstance(value, OrderedDict)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(_fits(key, get_args(hint)[0]) for key in value)
    if getattr(kind, "_is_protocol", False):  # the function itself says what a user's object lacks
        methods = [name for name in vars(kind) if inspect.isfunction(vars(kind)[name])]
        is_builtin = type(value).__module__ == "builtins" and not isinstance(value, type | Iterator)
        return not is_builtin or all(hasattr(value, name) for name in methods)
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)


def _describe(hint: Any) -> str:
    kind = get_origin(hint) or hint
    if kind is Literal:
        return " or ".join(map(repr, get_args(hint)))
    if kind in (Sequence, Iterable):
        return "a list of such values"
    noun = re.sub("(?<=[a-z])(?=[A-Z])", " ", kind.__name__).lower()
    return _WORDS.get(kind, f"an {noun}" if noun[0] in "aeiou" else f"a {noun}")
