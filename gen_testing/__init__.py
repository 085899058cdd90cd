"""Find realistic images that a classifier gets wrong.

Only the names in `__all__` are public. Importing this package does not import torch.
"""

from gen_testing.errors import InputError
from gen_testing.reports.reporting import report
from gen_testing.runs.runner import generate
from gen_testing.sampling.samples import rerender, sample

__all__ = ["InputError", "generate", "report", "rerender", "sample"]
