"""The one place where referees are built."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.loading import load_adapter
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.custom import CustomReferee
from gen_testing.referees.ensemble import load_ensemble_referee
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.utils.user_code import UserObjects, name_in_spec


def load_referee(
    options: RefereeOptions,
    names: Sequence[str] | None,
    sample: Pixels,
    device: torch.device,
    objects: UserObjects,
    load_member: Callable[[str, torch.device], Adapter] = load_adapter,
) -> LoadedReferee:
    """Build a referee for images like `sample`. `names` are the classes; by default its own."""
    if not options.file or not name_in_spec(options.file):
        return load_ensemble_referee(options, names, sample, device, load_member)
    if options.members:
        raise InputError(
            "referee.members join a file of `gen-testing train referee`, not a Python referee. "
            "Call them from its `scores`, or leave them out."
        )
    referee = objects.load(options.file, "referee")
    if not (names := names or getattr(referee, "class_names", None)):
        raise InputError(
            "The referee does not name its classes. Give it an attribute `class_names`, or pass a "
            "config with data.class_names."
        )
    return CustomReferee(referee, Path(options.file).name, tuple(names), sample)
