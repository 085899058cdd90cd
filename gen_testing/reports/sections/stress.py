"""The error rate on the stress sample, against ψ and by class."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gen_testing.reports.figures import ClassIndex, Figures
from gen_testing.reports.sections.base import Section, Step
from gen_testing.reports.wording import format_error_rate
from gen_testing.runs.sample_queries import StoredSample, read_stress
from gen_testing.stats.proportions import clustered_interval, describe_errors
from gen_testing.utils.formatting import (
    format_count,
    format_percent,
    format_percent_range,
    quote_path,
)
from gen_testing.utils.paths import shorten_path
from gen_testing.weaknesses.sample import Mask, Sample

WHAT_THE_SCORE_IS = (
    "The stress sample holds generated images, at one or more values of ψ, that were drawn "
    "without looking at any classifier and kept if the referee saw their class. Its error rate is "
    "for comparing models: lower is better. It is not an estimate of accuracy in use, some of its "
    "errors are images that a person would not accept, and it favours models like the referee."
)


class ErrorRate(Figures):
    images: int
    errors: int
    error_rate: float | None
    error_rate_interval: list[float]


class RateAtPsi(ErrorRate):
    psi: float


class Level(RateAtPsi):
    drawn: int  # with the images that the referee did not keep


class ClassRate(ErrorRate):
    label: ClassIndex
    by_psi: list[RateAtPsi]
    real: ErrorRate | None


class StressFigures(ErrorRate):
    drawn: int
    by_psi: list[Level]
    by_class: list[ClassRate]
    real: ErrorRate | None


class Stress(Section):
    key = "stress"
    template = "sections/stress.html"
    caveat = "Use it to compare models; it is not the error rate on real data."

    @cached_property
    def samples(self) -> list[StoredSample]:
        stored = read_stress(self.run.store, "generated")
        return [stored] if stored else []

    @cached_property
    def real_sample(self) -> Sample | None:
        stored = read_stress(self.run.store, "real")
        return stored.sample if stored else None

    @cached_property
    def figures(self) -> StressFigures | None:
        if not self.samples:
            return None
        sample = self.samples[0].sample
        psi = self.samples[0].psi
        meta = self.run.store.meta("stress")
        drawn = dict(zip(meta["psi"], meta["drawn"], strict=True))

        def split_by_psi(rows: Mask) -> list[RateAtPsi]:
            errors = {level: sample.is_error[rows & (psi == level)] for level in drawn}
            return [RateAtPsi(psi=level, **describe_errors(errors[level])) for level in drawn]

        by_class = [
            ClassRate(
                **describe_errors(sample.is_error[sample.labels == label]),
                label=label,
                by_psi=split_by_psi(sample.labels == label),
                real=self._measure_real(label),
            )
            for label in self.run.settings.labels
        ]
        overall = split_by_psi(np.ones(len(sample), bool))
        return StressFigures(
            **describe_errors(sample.is_error),
            drawn=sum(drawn.values()),
            by_psi=[Level(**dict(rate), drawn=drawn[rate.psi]) for rate in overall],
            by_class=by_class,
            real=self._measure_real(),
        )

    def _measure_real(self, label: int | None = None) -> ErrorRate | None:
        real = self.real_sample
        if real is None:
            return None
        if label is not None:
            real = real.subset(real.labels == label)
        rate = describe_errors(real.is_error)
        rate["error_rate_interval"] = clustered_interval(real.is_error, real.units)
        return ErrorRate(**rate)

    def format_lines(self) -> Iterator[str]:
        stress = self.figures
        if not stress:
            return
        images = format_count(stress.images, "image")
        text = f"It gets {format_error_rate(dict(stress))} of {images} in the stress sample wrong."
        if stress.real and stress.real.error_rate is not None:
            low, high = stress.real.error_rate_interval
            accuracy = format_percent(1 - stress.real.error_rate)
            text += (
                f" Its accuracy on {format_count(stress.real.images, 'real image')} is {accuracy} "
                f"({format_percent_range([1 - high, 1 - low])})."
            )
        yield text
        levels = [
            f"{format_percent(level.error_rate)} at ψ = {level.psi:g}"
            for level in stress.by_psi
            if level.error_rate is not None
        ]
        yield f"  That is {', '.join(levels)}. {self.caveat}"

    def list_steps(self) -> Iterator[Step]:
        if self.run.has_referee and not self.figures:
            folder = quote_path(shorten_path(self.run.path))
            size = self.report.source.stress_images
            command = f"gen-testing {self.run.kind.command} --out {folder} --stress {size}"
            yield Step("Score the model, and look for its weaknesses", [command])
