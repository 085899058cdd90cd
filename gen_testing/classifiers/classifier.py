"""The model under test: 8-bit pixels in, probabilities of the generator's classes out."""

import copy
import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cuda_ops.threads import single_threaded_matmul
from gen_testing.classifiers.adapter import Adapter
from gen_testing.classifiers.labels import class_of_each, pool_labels
from gen_testing.classifiers.options import ClassifierOptions
from gen_testing.classifiers.outputs import (
    Scores,
    are_probabilities,
    as_rows,
    choose_output,
    describe_guess,
    guess_kind,
    may_be_other_than_logits,
    named_arrays,
    named_outputs,
    to_log_scores,
    to_probabilities,
)
from gen_testing.classifiers.preprocessing import (
    InputShapeError,
    layouts_for,
    preprocess,
    preprocess_pixels,
    preprocessed_shape,
    with_spare_axes,
)
from gen_testing.classifiers.scalings import replace_scaling
from gen_testing.errors import InputError, describe_error, is_out_of_memory
from gen_testing.images import Pixels
from gen_testing.utils.class_names import UNMAPPED, name_labels
from gen_testing.utils.device import full_precision
from gen_testing.utils.watchdog import track_call

_BATCH_FLOATS = 2**20
_SERIAL_WEIGHTS = 2**22  # in matrices: up to here threads change the rounding, and gain little
_TRIED = 5  # images in a trial batch: no layout mistakes that for a number of channels


class Classifier:
    """A model that is fed as `options` say, with every answer checked.

    `set_up_classifier` works the options out. Only the layout and the kind of output are found
    here, on `sample`. With no `names`, each of the model's labels is a class.
    """

    def __init__(
        self,
        adapter: Adapter,
        options: ClassifierOptions,
        names: Sequence[str] | None,
        sample: Pixels,
    ) -> None:
        self.adapter = adapter
        self.names: Sequence[str] = names or ()
        self._image = sample.shape[1:]
        self._has_answered = False
        matrices = [p for p in adapter.module.parameters() if p.ndim == 2] if adapter.module else []
        is_small = 0 < sum(p.numel() for p in matrices) <= _SERIAL_WEIGHTS
        is_small |= adapter.takes_arrays  # ONNX, whose gradients torch computes
        self.deterministic = single_threaded_matmul if is_small else nullcontext
        self.options = options
        fed = preprocessed_shape(self._image, self.options)
        self.fixed_batch = adapter.shape[0] if adapter.shape else None
        self.safe_batch_size = max(_BATCH_FLOATS // math.prod(fed), 1)
        self._batch = self.batch_size(self.safe_batch_size)
        self._find_layout(np.resize(sample, (_TRIED, *self._image)))

        scores = self._scores(sample[:32])
        self._has_answered = True
        count = max(scores.shape[1], 2)
        self.names = self.names or tuple(map(str, range(count)))
        mapping = class_of_each(options.labels, count, self.names, self.label_names, adapter.name)
        kind = options.outputs
        if kind == "auto":
            if may_be_other_than_logits(scores):
                scores = np.concatenate([scores, self._scores(_ambiguous_images(sample[:32]))])
            kind = guess_kind(scores)
            adapter.assume("outputs", describe_guess(scores, kind))
        self._mapping = mapping
        self.options = self.options.replace(outputs=kind, labels=mapping)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The model's own names for its labels, if they are known."""
        return self.options.label_names or self.adapter.label_names

    @cached_property
    def readable_names(self) -> tuple[str, ...]:
        return self.options.name_classes(self.names)

    @cached_property
    def answer_names(self) -> tuple[str, ...]:
        """The readable names of the classes, and after them those of the model's own labels."""
        return self.readable_names + name_labels(self.label_names, len(self.mapping))

    @property
    def rivals(self) -> list["Classifier"]:
        """The same model under each other preprocessing that it may take."""
        channels = self.options.channels
        return [
            self.with_options(**replace_scaling(name, channels), rivals=())
            for name in self.options.rivals
        ]

    @property
    def classes(self) -> list[int]:
        """The classes that it can predict."""
        return sorted(set(self._mapping or range(len(self.names))) - {UNMAPPED})

    def batch_size(self, wanted: int) -> int:
        """The number of images nearest to `wanted` that the model takes in one call."""
        least, most = self.adapter.batch_limits
        return self.fixed_batch or max(min(wanted, most or wanted), least)

    def probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        """A column for each class and, if there are unmapped labels, one more for those."""
        return self.precise_probabilities(pixels).astype(np.float32)

    def precise_probabilities(self, pixels: Pixels) -> NDArray[np.float64]:
        scores = self._scores(pixels)
        if self.options.outputs == "probabilities" and not are_probabilities(scores):
            raise InputError(
                f"The classifier {self.adapter.name} returns scores that do not sum to 1. "
                'Set classifier.outputs in a config to what they are, such as "logits", '
                '"sigmoids" or "proportions".'
            )
        return self.from_scores(scores)

    def preprocess(self, pixels: Pixels) -> NDArray[Any]:
        """Return the batch that the model gets for these pixels."""
        batch = preprocess_pixels(pixels, self.options, self.adapter.dtype)
        return batch.reshape(with_spare_axes(batch.shape, self.adapter.shape))

    def from_scores(self, scores: Scores) -> NDArray[np.float64]:
        """Convert the model's scores to the classes' probabilities, without checking them."""
        by_label = to_probabilities(scores, self.options.outputs)
        return pool_labels(by_label, self._mapping, len(self.names)) if self._mapping else by_label

    def log_probabilities(self, images: torch.Tensor) -> torch.Tensor:
        """The logarithms of `probabilities`, with gradients in the N×C×H×W grey levels.

        All but the model itself is computed on the CPU, so that it gets the same input as there.
        """
        is_free = self.fixed_batch == 1 and self.adapter.traces_many_batches
        parts = []
        for part in images.cpu().split(self.safe_batch_size if is_free else self._batch):
            count = len(part) if is_free else self.batch_size(len(part))
            batch = preprocess(part[torch.arange(count) % len(part)], self.options).contiguous()
            batch = batch.reshape(with_spare_axes(batch.shape, self.adapter.shape))
            with self._calling_model(batch.shape):
                answer = self.adapter.trace(batch.to(getattr(torch, self.adapter.dtype.name)))
            parts.append(named_outputs(answer)[self.output].reshape(count, -1)[: len(part)])
        scores = torch.cat(parts).to("cpu", images.dtype)
        self._check_finite(scores.detach().numpy())
        logs = to_log_scores(scores, self.options.outputs)
        if self._mapping:
            width = len(self.names) + (UNMAPPED in self._mapping)
            columns = logs.new_tensor(self._mapping).long().remainder(width).expand_as(logs)
            logs = logs.new_full((len(logs), width), -1e4).scatter_reduce(1, columns, logs, "amax")
        return logs.log_softmax(dim=1).to(images.device)

    def has_gradients(self, sample: Pixels) -> bool:
        """Whether `log_probabilities` agrees with `probabilities` and has a gradient."""
        images = torch.tensor(sample).permute(0, 3, 1, 2).float().requires_grad_()
        try:
            with torch.enable_grad(), full_precision():
                logs = self.log_probabilities(images)
                (grad,) = torch.autograd.grad(logs.sum(), images)
        except Exception:  # the user's model may raise anything
            return False
        agrees = np.allclose(logs.detach().exp(), self.probabilities(sample), atol=0.01)
        return agrees and bool(grad.isfinite().all() and grad.any())

    def predictions(self, probabilities: NDArray[np.float32]) -> NDArray[np.int64]:
        top = probabilities.argmax(axis=1)
        return np.where(top == len(self.names), UNMAPPED, top)

    def predict(self, pixels: Pixels) -> NDArray[np.int64]:
        return self.predictions(self.probabilities(pixels))

    def are_wrong_for_rivals(self, pixels: Pixels, labels: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Return for each image whether it is wrong under every rival preprocessing."""
        is_wrong = np.ones(len(pixels), bool)
        for rival in self.rivals:
            if is_wrong.any():
                is_wrong[is_wrong] = rival.predict(pixels[is_wrong]) != labels[is_wrong]
        return is_wrong

    def top_labels(self, pixels: Pixels) -> NDArray[np.int64]:
        """Return the model's own top label for each image, before any mapping to classes."""
        return np.asarray(to_probabilities(self._scores(pixels), self.options.outputs).argmax(1))

    def answer(self, pixels: Pixels) -> NDArray[np.int64]:
        """Return an index of `answer_names` for each image: its class, or else the top label."""
        labels = self.top_labels(pixels)
        classes = self.mapping[labels]
        return np.where(classes == UNMAPPED, len(self.names) + labels, classes)

    def name_predictions(self, pixels: Pixels, predicted: Sequence[int]) -> list[str]:
        """Name the predictions for these images. Those outside the classes cost a query each."""
        answers = np.array(predicted, np.int64)
        is_outside = answers == UNMAPPED
        if is_outside.any():
            answers[is_outside] = self.answer(pixels[is_outside])
        return [self.answer_names[answer] for answer in answers]

    def name_likeliest_other(self, pixels: Pixels) -> str:
        """Name the likeliest label outside the classes for one image, even if a class is ahead."""
        (by_label,) = to_probabilities(self._scores(pixels[None]), self.options.outputs)
        label = int(np.where(self.mapping == UNMAPPED, by_label, -1).argmax())
        return self.answer_names[len(self.names) + label]

    @property
    def mapping(self) -> NDArray[np.int64]:
        return np.array(self._mapping or range(len(self.names)))

    def with_options(self, **keys: Any) -> "Classifier":
        """Return a copy with other values of keys that leave the input's shape as it is."""
        other = copy.copy(self)
        other.options = self.options.model_copy(update=keys)
        return other

    def sha256(self) -> str:
        """Hash the weights and, where code decides too, the answers to fixed images of noise."""
        if not self.adapter.has_unhashed_code:
            return self.adapter.sha256
        powers = np.geomspace(0.25, 8, 8).reshape(8, 1, 1, 1)
        noise = (255 * np.random.RandomState(0).rand(8, *self._image) ** powers).astype(np.uint8)
        with np.errstate(over="ignore"):
            answers = self._scores(noise).astype(np.float16).tobytes()
        return hashlib.sha256(self.adapter.sha256.encode() + answers).hexdigest()

    def _find_layout(self, pixels: Pixels) -> None:
        """Take the first layout that gives scores. Some models manage only one image a call."""
        stated = self.options
        errors = []
        layouts = layouts_for(self.adapter, preprocessed_shape(self._image, stated), stated.layout)
        wanted = len(stated.labels) if isinstance(stated.labels, tuple) else len(self.names)
        for fixed in [self.fixed_batch] if self.fixed_batch else [None, 1]:
            for layout in layouts:
                self.options = stated.replace(layout=layout)
                self.fixed_batch = fixed
                try:
                    trial = np.resize(pixels, (self.batch_size(_TRIED), *self._image))
                    self.output = choose_output(
                        self._run(trial), len(trial), stated.output, wanted, self.adapter.name
                    )
                except InputError as error:
                    errors.append(error)
                else:
                    self._batch = fixed or self._batch
                    return
        raise errors[0]

    def _run(self, pixels: Pixels) -> dict[str, NDArray[Any]]:
        batch = self.preprocess(pixels)
        with self._calling_model(batch.shape):
            return named_arrays(self.adapter.run(batch))

    @contextmanager
    def _calling_model(self, shape: Sequence[int]) -> Iterator[None]:
        """Watch a call for a hang, and turn its exception into an InputError with advice."""
        try:
            with track_call(self.adapter.name), self.deterministic():
                yield
        except (Exception, SystemExit) as error:  # the user's model may raise anything
            what = "failed"
            if is_out_of_memory(error):
                what = "ran out of memory"
                fix = "Free some, or use a larger machine or device, and run the command again."
            elif self._has_answered:
                fix = "It had answered before. Mend the cause, and run the command again."
            else:
                fix = (
                    "It must take such a batch as one tensor or array. For another size or number "
                    "of channels, set resize or channels under [classifier] in a config."
                )
            raise (InputError if self._has_answered else InputShapeError)(
                f"The classifier {self.adapter.name} {what} on images of shape {list(shape)} "
                f"({describe_error(error)}). {fix}"
            ) from error

    def _scores(self, pixels: Pixels) -> Scores:
        parts = []
        for start in range(0, len(pixels), self._batch):
            part = pixels[start : start + self._batch]
            count = self.batch_size(len(part))  # too small a batch is filled up with repeats
            filled = part if len(part) == count else np.resize(part, (count, *self._image))
            arrays = self._run(filled)
            rows = as_rows(arrays.get(self.output, np.empty(0)), count)
            if rows is None:
                raise InputError(
                    f"The classifier {self.adapter.name} did not return one score per image and "
                    f"class for a batch of {count}. Make it take any number of images."
                )
            parts.append(rows[: len(part)])
        scores = np.concatenate(parts)
        self._check_finite(scores)
        return scores

    def _check_finite(self, scores: NDArray[Any]) -> None:
        # −∞ is the logarithm of a probability of 0, so only a row's maximum must be finite.
        if not np.isfinite(scores.max(axis=1)).all():
            raise InputError(
                f"The classifier {self.adapter.name} returned NaN or infinity. Check its weights, "
                "and the range of input that it takes."
            )


def _ambiguous_images(sample: Pixels) -> Pixels:
    """Blends of two images, and noise. On clear images, sigmoids may sum to 1 as a softmax does."""
    rng = np.random.RandomState(0)
    first, second = sample[rng.randint(len(sample), size=(2, 6))]
    noise = rng.randint(0, 256, (2, *sample.shape[1:]), dtype=np.uint8)
    return np.concatenate([first // 2 + second // 2, noise])
