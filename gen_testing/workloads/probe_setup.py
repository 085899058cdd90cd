"""Load a run's probes, and check that its image source can do what they need."""

from typing import Any

from gen_testing.config.schema import Settings
from gen_testing.errors import InputError
from gen_testing.probes.custom import CustomProbe
from gen_testing.probes.probe import BaseProbe
from gen_testing.probes.registry import PROBES
from gen_testing.sources.base import LoadedSource
from gen_testing.utils.user_code import UserObjects

Probes = dict[str, BaseProbe[Any]]  # by name


def load_probes(settings: Settings, source: LoadedSource, objects: UserObjects) -> Probes:
    probes: Probes = {
        name: PROBES.get(name) or CustomProbe(name, objects.load(spec, "probe"), source)
        for name, spec in settings.probe_specs.items()
    }
    for name, probe in probes.items():
        missing = probe.list_missing(source.capabilities)
        if not missing:
            continue
        message = (
            f"The probe {name} needs {' and '.join(missing)}, which the image source "
            f"{source.name} does not support. These probes fit it: "
            f"{', '.join(list_fitting_probes(source))}."
        )
        if source.family is None:
            message += " For photos under conditions, use `gen-testing scan`."
        raise InputError(message)
    return probes


def list_fitting_probes(source: LoadedSource) -> list[str]:
    return [name for name, probe in PROBES.items() if not probe.list_missing(source.capabilities)]


def choose_default_probes(settings: Settings, source: LoadedSource) -> Settings:
    """Keep those of the default probes that fit the source, or else take the random control."""
    fitting = list_fitting_probes(source)
    wanted = (*settings.search.probes, "severity", "combination")
    return settings.with_search(probes=tuple(n for n in wanted if n in fitting) or ("random",))


def describe_custom_probes(probes: Probes) -> dict[str, dict[str, str]]:
    """Return the entries of the user's probes for a run's record of its models."""
    return {
        f"probe {name}": {
            "name": name,
            "sha256": probe.sha256,
            "globals_sha256": probe.globals_sha256,
        }
        for name, probe in probes.items()
        if isinstance(probe, CustomProbe)
    }
