"""The built-in probes, by name."""

from typing import Any

from gen_testing.probes.conditions import Combination, Donor, Severity
from gen_testing.probes.custom import CustomProbe
from gen_testing.probes.field import FieldProbe
from gen_testing.probes.first_flip import FirstFlip, OutwardFirstFlip
from gen_testing.probes.frontier import Frontier
from gen_testing.probes.guided.probe import Guided
from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.random_control import RandomControl
from gen_testing.probes.style_mix import StyleMix

_REGISTRY: list[BaseProbe[Any]] = [
    FirstFlip(),
    StyleMix(),
    RandomControl(),
    Guided(),
    Frontier(),
    Severity(),
    Combination(),
    Donor(),
    OutwardFirstFlip(),
    FieldProbe(),
]

PROBES = {probe.name: probe for probe in _REGISTRY}


def get_probe(name: str) -> BaseProbe[Any]:
    """Return a built-in probe, or else a description of a user's probe, without its code."""
    return PROBES.get(name) or CustomProbe(name)
