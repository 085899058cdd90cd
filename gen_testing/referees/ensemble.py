"""The trained referee: an ensemble of small networks, and any classifiers that the user adds."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.classifier import Classifier
from gen_testing.classifiers.feeding.stated import feed_as_stated
from gen_testing.classifiers.outputs import log_odds
from gen_testing.classifiers.specs import short_name
from gen_testing.errors import InputError
from gen_testing.images import Pixels
from gen_testing.referees.networks import Ensemble, load_ensemble
from gen_testing.referees.options import RefereeOptions
from gen_testing.referees.protocol import Labels, LoadedReferee
from gen_testing.utils.device import map_slices
from gen_testing.utils.model_files import locate, sha256_of

_BATCH_FLOATS = 2**17
# The keys of a member that change none of its answers.
_NOT_HASHED = {"file", "fit", "crop_from", "crop_rounding", "label_names", "rivals"}


def combine_scores(
    of_class: NDArray[np.float64], of_real: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the score. The square root is there as people name a class in many doubtful images."""
    return of_class * np.sqrt(of_real)


class RefereeMismatchError(InputError):
    """The referee works, but was made for other images."""


@dataclass
class EnsembleReferee(LoadedReferee):
    ensemble: Ensemble | None
    members: Sequence[Classifier] = ()  # the user's own, which tell only the class
    names: Sequence[str] = ()  # of the classes
    name: str = ""
    sha256: str = ""

    def __post_init__(self) -> None:
        self.has_margins = self.ensemble is not None
        self.has_shifts = True
        self.suits_threads = not self.members
        self.is_distilled = self.ensemble is not None and self.ensemble.spec.is_resnet

    def margins(self, images: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        assert self.ensemble is not None
        logits = self.ensemble(images.to(next(self.ensemble.parameters()).device))
        classes, real, clean = (part.to(images.device) for part in logits)
        return {
            "sure": log_odds(classes, labels),
            "real": real.mean(dim=0, keepdim=True),
            "clean": clean.mean(dim=0, keepdim=True),
        }

    def warn_of_weak_members(
        self, pixels: Pixels, labels: NDArray[Any], least: float
    ) -> Iterator[str]:
        """Yield a warning for each of the user's members whose accuracy is below `least`."""
        for member in self.members:
            share = (member.predict(pixels) == labels).mean()
            if share < least:
                yield (
                    f"The referee's member {short_name(member.adapter.name)} reads only "
                    f"{share:.0%} of the images as their class, and will drag the scores down. "
                    "Members inherit nothing from [classifier]: give it a table with its own "
                    'preprocessing, as in { file = "...", range = [0, 255] }.'
                )

    def scores(self, pixels: Pixels, labels: Labels) -> NDArray[np.float64]:
        classes, real = self.probabilities(pixels)
        return combine_scores(classes[np.arange(len(pixels)), labels], real)

    def unshifted_scores(self, pixels: Pixels, labels: Labels) -> NDArray[np.float64]:
        classes, real = self.probabilities(pixels, with_shifts=False)
        return combine_scores(classes[np.arange(len(pixels)), labels], real)

    def score_classes(self, pixels: Pixels) -> NDArray[np.float64]:
        classes, real = self.probabilities(pixels)
        return combine_scores(classes, real[:, None])

    def accepts(self, pixels: Pixels, labels: NDArray[Any], min_score: float) -> NDArray[np.bool_]:
        """Look at the shifted copies only where the image itself leaves a doubt."""
        first = self.unshifted_scores(pixels, labels)
        is_accepted = first >= min_score
        doubtful = (min_score / 2 < first) & (first < 1 - (1 - min_score) / 4)
        if doubtful.any():
            is_accepted[doubtful] = self.scores(pixels[doubtful], labels[doubtful]) >= min_score
        return is_accepted

    def probabilities(
        self, pixels: Pixels, *, with_shifts: bool = True
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the probability of each class, [N, classes], and of a real object, [N]."""
        step = max(_BATCH_FLOATS // pixels[0].size, 1)
        parts = [
            self._batch_probabilities(pixels[at : at + step], with_shifts)
            for at in range(0, len(pixels), step)
        ]
        classes, real = map(np.concatenate, zip(*parts, strict=True))
        return classes, real

    @torch.inference_mode()
    def _batch_probabilities(
        self, pixels: Pixels, with_shifts: bool
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        votes: list[NDArray[Any]] = [
            member.probabilities(pixels)[:, : len(member.names)] for member in self.members
        ]
        real = np.ones(len(pixels))
        if self.ensemble:
            images = torch.tensor(pixels, device=next(self.ensemble.parameters()).device)
            images = images.permute(0, 3, 1, 2) / 255
            views = torch.stack(_shifted_copies(images) if with_shifts else [images])
            classes, reals = self._logits(self.ensemble, views)
            votes += list(classes.softmax(dim=3).mean(dim=1).numpy())
            real = reals.sigmoid().mean(dim=(0, 1)).numpy()
        return np.mean(votes, axis=0, dtype=np.float64), real

    @staticmethod
    def _logits(ensemble: Ensemble, views: torch.Tensor) -> list[torch.Tensor]:
        """Return the logits of the classes and of being real: [members, views, N, ...]."""
        images = views.flatten(0, 1)
        slices = map_slices(lambda part: ensemble(images[part])[:2], len(images), 64, images.device)
        joined = (torch.cat(parts, dim=1).double().cpu() for parts in zip(*slices, strict=True))
        return [torch.unflatten(logits, 1, views.shape[:2]) for logits in joined]


def _shifted_copies(images: torch.Tensor) -> list[torch.Tensor]:
    """Return the images, and copies that are shifted slightly toward each corner."""
    size = images.shape[-1]
    step = round(size / 32)
    padded = functional.pad(images, [step] * 4, mode="replicate")
    corners = product((0, 2 * step), repeat=2) if step else ()
    return [images, *(padded[..., y : y + size, x : x + size] for y, x in corners)]


def load_ensemble_referee(
    options: RefereeOptions,
    names: Sequence[str] | None,
    sample: Pixels,
    device: torch.device,
    load_member: Callable[[str, torch.device], Adapter],
) -> EnsembleReferee:
    """Load the ensemble and the members. `names` are the classes; by default the ensemble's."""
    ensemble = None
    described = []
    if options.file:
        file = locate(options.file)
        ensemble = load_ensemble(file).to(device)
        names = names or ensemble.spec.class_names
        _check_fit(ensemble, file.name, names, sample.shape[1:])
        described.append((file.name, sha256_of(file)))
    if not names:
        raise InputError("The referee's members need the classes. Set data.class_names.")
    members = []
    for stated in options.members:
        try:
            member = feed_as_stated(load_member(stated.file or "", device), stated, names, sample)
        except InputError as error:
            text = str(error).replace("under [classifier]", "in the member's table")
            text = text.replace(" If not, name its generator with --config.", "")
            raise InputError(
                f"In referee.members: {re.sub(r'classifier[.](?=[a-z])', 'its ', text)}"
            ) from error
        members.append(member)
        fed = member.options.model_dump_json(exclude=_NOT_HASHED, exclude_none=True)
        described.append((short_name(member.adapter.name), member.sha256() + fed))
    titles, hashes = zip(*described, strict=True)
    digest = hashlib.sha256("".join(hashes).encode()).hexdigest() if members else hashes[0]
    return EnsembleReferee(ensemble, members, names, " + ".join(titles), digest)


def _check_fit(ensemble: Ensemble, file: str, names: Sequence[str], shape: Sequence[int]) -> None:
    spec = ensemble.spec
    own = spec.class_names
    takes = spec.image_size, spec.image_size, spec.channels
    if tuple(shape) != takes or len(own) != len(names):
        raise RefereeMismatchError(
            f"The referee {file} is for {len(own)} classes of {'×'.join(map(str, takes))} images, "
            f"not {len(names)} of {'×'.join(map(str, shape))}. If yours are of its kind, bring "
            "them to its size and channels. If not, name theirs with --config or --referee, or "
            "make one with `gen-testing train referee`."
        )
    if tuple(names) != own and sorted(names) == sorted(own):
        raise RefereeMismatchError(
            f"The referee {file} has the classes in another order. Train it with the same config."
        )
