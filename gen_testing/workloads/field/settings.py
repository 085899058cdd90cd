"""What field photos add to a scan's settings."""

from collections.abc import Sequence

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.config.request import Request
from gen_testing.config.schema import Search, Settings
from gen_testing.errors import InputError
from gen_testing.probes.field import FIELD_PROBE
from gen_testing.referees.options import TEXT
from gen_testing.utils.class_names import shorten_labels
from gen_testing.workloads.photos import settings as scan_settings


def merge(request: Request, stored: Settings | None) -> Settings:
    """Put what the caller states over the stored settings, or else over a field scan's defaults."""
    settings = scan_settings.merge(request, stored)
    if settings.referee.is_named and not settings.referee.is_text:
        raise InputError(
            "Field photos are judged by the text referee. Leave out --referee, or name another "
            "image-text model as text:OWNER/NAME."
        )
    if request.sets("classes"):
        raise InputError("Field photos cannot be chosen by class. Leave out --classes.")
    if stored is None and settings.scan.use_referee:
        referee = settings.referee.model_copy(update={"file": TEXT})
        settings = settings.model_copy(update={"referee": referee})
    if request.sets("probes"):
        probes = with_field_probe(settings.search.probes)
        if stored is None and len(probes) > 1 and not request.names_data:
            raise InputError("Field photos are not changed. For other probes, pass --data too.")
        settings = settings.with_search(probes=probes)
    return settings


def with_field_probe(probes: Sequence[str]) -> tuple[str, ...]:
    return Search(probes=(*probes, FIELD_PROBE)).probes


def name_classes(adapter: Adapter, stated: ClassifierOptions) -> tuple[str, ...] | None:
    """Return the model's own names for its classes, or None if it has none."""
    names = stated.label_names or adapter.label_names
    return shorten_labels(names, len(names)) if names else None
