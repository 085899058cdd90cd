"""Fail unless each installed dependency is at its lower bound, so that the bounds are tested."""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version


def unreached_bounds() -> set[str]:
    found = set()
    for requirement in map(Requirement, requires("gen-testing") or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": "test"}):
            continue
        installed = Version(Version(version(requirement.name)).public)  # without such as +cpu
        for bound in requirement.specifier:
            if bound.operator == ">=" and installed != Version(bound.version):
                found.add(f"{requirement.name}>={bound.version}, but {installed} is installed")
    return found


if __name__ == "__main__" and (unreached := unreached_bounds()):
    sys.exit("\n".join(["Raise these lower bounds in pyproject.toml:", *sorted(unreached)]))
