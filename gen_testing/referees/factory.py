"""The one place where referees are built."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.loading import load_adapter
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.custom import CustomReferee
from gen_testing.referees.ensemble import RefereeMismatchError, load_ensemble_referee
from gen_testing.referees.feature_referee import FeatureReferee, is_head_file, load_head
from gen_testing.referees.features import MODEL, FeatureExtractor
from gen_testing.referees.image_text import ImageTextModel
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.protocol import LoadedReferee
from gen_testing.referees.text_referee import fit_text_referee, write_texts
from gen_testing.utils.model_files import locate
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
    if options.is_text:
        _refuse_members(options)
        if not names:
            raise InputError("The text referee needs the classes' names. Set data.class_names.")
        texts = write_texts(names, options)
        return fit_text_referee(ImageTextModel(options.model, device), names, texts, None)
    if not options.file or not name_in_spec(options.file):
        if options.file and is_head_file(locate(options.file)):
            return _load_feature_referee(options, names, device)
        return load_ensemble_referee(options, names, sample, device, load_member)
    _refuse_members(options)
    referee = objects.load(options.file, "referee")
    names = names or getattr(referee, "class_names", None)
    if not names:
        raise InputError(
            "The referee does not name its classes. Give it an attribute `class_names`, or pass a "
            "config with data.class_names."
        )
    return CustomReferee(referee, Path(options.file).name, tuple(names), sample)


def load_guide(
    file: str, names: Sequence[str], sample: Pixels, device: torch.device
) -> LoadedReferee:
    """Load the file that referee.guide names."""
    guide = load_referee(RefereeOptions(file=file), names, sample, device, UserObjects())
    if not guide.has_margins:
        raise InputError(f"The guide {guide.name} has not learnt every class. Train it on more.")
    return guide


def _load_feature_referee(
    options: RefereeOptions, names: Sequence[str] | None, device: torch.device
) -> FeatureReferee:
    _refuse_members(options)
    file = locate(options.file or "")
    head = load_head(file)
    own = head.spec.class_names
    if names and (len(names) != len(own) or (tuple(names) != own and sorted(names) == sorted(own))):
        raise RefereeMismatchError(
            f"The referee {file.name} has other classes, or another order of them: "
            f"{', '.join(own[:10])}. Train it with the same config."
        )
    extractor = FeatureExtractor(device)
    if extractor.sha256 != head.spec.features_sha256:
        raise InputError(f"The referee {file.name} was fitted on another {MODEL}. Train it again.")
    return FeatureReferee(extractor, head, file.name)


def _refuse_members(options: RefereeOptions) -> None:
    if options.members:
        raise InputError(
            "referee.members can join only the ensemble that `gen-testing train referee` makes by "
            "default. Leave them out."
        )
