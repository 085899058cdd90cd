"""The kinds of run. A new workload is registered here.

A command must name a kind to start it. Unless `Settings.is_class_conditional`, each integer is one
image. The explorer needs a `Controls` too. `tests/support/dice.py` is a small example. The keys of
a new section belong in docs/formats.md.
"""

from typing import NamedTuple

# The sections that suit every kind, in the order of the page.
COMMON_SECTIONS = ("weaknesses:Weaknesses", "classes:Classes", "analyses:Analyses")
_CONDITION_SECTIONS = ("conditions:Conditions", "remedies:Remedies")


class Kind(NamedTuple):
    """What readers of a run need to know about its workload, without importing that."""

    workload: str  # the class, as "module:name"
    command: str  # that makes and extends such a run
    seed_noun: str  # what one seed is called
    explorer: str | None = None  # the class of its controls, as "module:name"
    sections: tuple[str, ...] = COMMON_SECTIONS  # of its report, within reports/sections/
    arm_noun: str = "arm"  # what one arm is called; "probe" where each probe has only one


# By the value of `Settings.workload`.
KINDS = {
    "generated": Kind(
        "gen_testing.workloads.generated.workload:Generated",
        command="generate",
        seed_noun="seed",
        explorer="gen_testing.workloads.generated.controls:GeneratorControls",
        sections=("generator:Generator", "stress:Stress", *COMMON_SECTIONS),
    ),
    "diffusion": Kind(
        "gen_testing.workloads.diffusion.workload:Diffusion",
        command="generate",
        seed_noun="seed",
        explorer="gen_testing.workloads.diffusion.controls:DiffusionControls",
        sections=("diffusion:Diffusion", "stress:Stress", *COMMON_SECTIONS),
    ),
    "photos": Kind(
        "gen_testing.workloads.photos.workload:Photos",
        command="scan",
        seed_noun="photo",
        explorer="gen_testing.workloads.photos.controls:PhotoControls",
        sections=("photos:Photos", "untouched:Untouched", *_CONDITION_SECTIONS, *COMMON_SECTIONS),
        arm_noun="probe",
    ),
    "field": Kind(
        "gen_testing.workloads.field.workload:Field",
        command="scan",
        seed_noun="photo",
        explorer="gen_testing.workloads.photos.controls:PhotoControls",
        sections=(
            "field_scan:FieldScan",
            "field:Field",
            "content:Content",
            "untouched:Untouched",
            *COMMON_SECTIONS,  # so that the terminal gives the weaknesses before the conditions
            *_CONDITION_SECTIONS,
        ),
        arm_noun="probe",
    ),
}
