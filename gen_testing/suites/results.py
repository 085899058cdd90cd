"""The result of a replay: writing it as JSON or JUnit XML, and reading it as a baseline."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gen_testing.errors import InputError, newer_format_error, one_line, writing_to
from gen_testing.suites.gate import describe_controls, describe_field_photos, describe_hard_images
from gen_testing.suites.manifest import Manifest
from gen_testing.utils.formatting import printable_line
from gen_testing.utils.paths import PathLike, as_path, is_file, prepare_file
from gen_testing.utils.text_files import read_text
from stylegan2_ada.atomic import write_atomically

RESULT_VERSION = 1
MAX_BASELINE_MIB = 256
_NOT_PASSED_TAGS = {"failure", "error", "skipped"}
# Some writers of JUnit XML say it in a `status` or `result` attribute instead.
_NOT_PASSED_STATUSES = ("fail", "error", "skip", "notrun", "disabled", "suppressed", "regression")
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class ResultFiles:
    """The files that a replay is to write. They are checked at once, before any model is loaded."""

    def __init__(
        self,
        junit: PathLike | None,
        out: PathLike | None,
        baseline: PathLike | Mapping[str, Any] | None,
    ) -> None:
        formats = ((junit, _format_junit), (out, _format_json))
        self._formats = {as_path(file): form for file, form in formats if file is not None}
        self._baseline = None
        if isinstance(baseline, str | os.PathLike):
            self._baseline = as_path(baseline).resolve()
        for path in self._formats:
            _check_replaceable(path)
            prepare_file(path)

    def write(self, result: dict[str, Any]) -> None:
        """Write the files, or add a warning to `result` for one that must stay as it is."""
        for path, format_result in self._formats.items():
            if path.resolve() == self._baseline and not result["ok"]:  # or a second try would pass
                result["warnings"].append(
                    f"{path} is the baseline, and stays as it was while the replay fails."
                )
                continue
            with writing_to(path):
                write_atomically(path, format_result(result))


def _check_replaceable(path: Path) -> None:
    if is_file(path) and path.stat().st_size:
        try:
            _read_result(path)
        except InputError:
            raise InputError(
                f"{path} is no earlier result, and would be lost. Name another file."
            ) from None


def list_failed_checks(result: Mapping[str, Any]) -> dict[str, str]:
    """Describe, by its name, each check on which the classifier is clearly worse."""
    describers = {
        "hard_images": describe_hard_images,
        "field_photos": describe_field_photos,
        "controls": describe_controls,
    }
    return {
        name: describe(result[name])
        for name, describe in describers.items()
        if result[name] and not result[name]["ok"]
    }


def _format_json(result: Mapping[str, Any]) -> bytes:
    return json.dumps(result, indent=1).encode() + b"\n"


def _format_junit(result: Mapping[str, Any]) -> bytes:
    """A fault that fails without failing the replay counts as skipped."""
    counted = result["failures"] if result["baseline"] is None else result["newly_broken"]
    is_allowed = counted <= result["max_failures"]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_escape_xml(Path(result["suite"]).name))
    for row in result["results"]:
        names = {
            "classname": _escape_xml(f"class {row['class_name']}"),
            "name": _escape_xml(row["id"]),
        }
        case = ElementTree.SubElement(suite, "testcase", names, file=_escape_xml(row["file"]))
        if not row["passed"]:
            is_known = result["baseline"] is not None and row["status"] != "newly_broken"
            detail = ElementTree.SubElement(
                case, "skipped" if is_known or is_allowed else "failure"
            )
            detail.set("message", _escape_xml(describe_failure(row)))
            detail.text = detail.get("message")  # GitLab shows only the text
    for name, text in list_failed_checks(result).items():
        case = ElementTree.SubElement(suite, "testcase", classname="suite", name=name)
        ElementTree.SubElement(case, "failure", message=_escape_xml(text)).text = _escape_xml(text)
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        element.set("errors", "0")
        element.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))  # Jenkins forbids it on the root
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def describe_failure(row: Mapping[str, Any]) -> str:
    return (
        f"{row['file']}: {row['class_name']} is read as {row['predicted_name']} "
        f"({row['confidence']:.0%})"
    )


def _escape_xml(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", printable_line(text))


def load_baseline(baseline: PathLike | Mapping[str, Any], suite: Manifest) -> dict[str, bool]:
    """Return whether each image passed in an earlier result of the suite, by its id."""
    ids = {case.id for case in suite.images}
    earlier = _read_result(baseline if isinstance(baseline, Mapping) else as_path(baseline), ids)
    if ids.isdisjoint(earlier):
        raise InputError(
            "The baseline has none of this suite's images, so nothing could count as newly "
            "broken. Name an earlier result of this suite."
        )
    return earlier


def _read_result(baseline: Path | Mapping[str, Any], ids: Collection[str] = ()) -> dict[str, bool]:
    """Read whether each image passed from a replay's JSON, or from JUnit XML.

    A test case belongs to the image of `ids` that its name holds, as in pytest's `test_fault[ID]`.
    """
    name = baseline if isinstance(baseline, Path) else "The baseline"
    text = read_text(baseline, MAX_BASELINE_MIB).strip() if isinstance(baseline, Path) else None
    try:
        if text and text.startswith("<"):
            return _read_junit(text, ids)
        result: Any = baseline if text is None else json.loads(text)
        version = result["version"]
        if not isinstance(version, int | float):
            raise ValueError(f"its version, {version!r}, is not a number")
        if version <= RESULT_VERSION:
            passed = {row["id"]: row["passed"] for row in result["results"]}
            for key, value in passed.items():
                if not isinstance(value, bool):
                    raise ValueError(f"'passed' is neither true nor false for {key}")
            return passed
    except (ValueError, TypeError, KeyError, RecursionError, ElementTree.ParseError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise InputError(
            f"{name} is not the result of a replay ({cause}). Write one with "
            "`gen-testing replay --out FILE.json`."
        ) from error
    raise newer_format_error(name, version, RESULT_VERSION)


def _read_junit(text: str, ids: Collection[str]) -> dict[str, bool]:
    """An image passed if all of its test cases did. Output and properties are ignored."""
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities")
    root = ElementTree.fromstring(text)
    if not any(_get_local_name(element).startswith("testsuite") for element in root.iter()):
        raise ValueError("it is XML without a <testsuite>")
    passed: dict[str, bool] = {}
    for case in root.iterfind(".//{*}testcase"):
        name = case.get("name", "")
        named = [name] if name in ids else [w for w in re.findall(r"\w+", name) if w in ids]
        statuses = (case.get(key, "").lower() for key in ("status", "result"))
        has_failed = any(_get_local_name(child) in _NOT_PASSED_TAGS for child in case) or any(
            status.startswith(_NOT_PASSED_STATUSES) for status in statuses
        )
        for key in named or [name]:
            passed[key] = passed.get(key, True) and not has_failed
    return passed


def _get_local_name(element: ElementTree.Element) -> str:
    """Return the tag without its namespace."""
    return element.tag.rpartition("}")[2]
