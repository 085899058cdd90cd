from .analysis.crosschecking.runtimes import load_runner
from .commands.annotate import annotate
from .commands.compare import compare
from .commands.crosscheck import crosscheck
from .commands.explain import explain
from .commands.export import export
from .commands.export_votes import export_votes
from .commands.generate import generate
from .commands.import_votes import import_votes
from .commands.open_run import open_run
from .commands.open_suite import open_suite
from .commands.rank import rank
from .commands.replay import replay
from .commands.report import report
from .commands.sample import rerender, sample
from .commands.scan import scan
from .commands.score import score
from .commands.study import study
from .commands.train import train
from .errors import InputError
from .probes.custom import Probe
from .referees.protocol import Referee
from .runs.run import Run
from .sources.protocol import ImageSource
from .sources.recipe import Recipe
from .sources.transform import RandomConditions
from .suites.suite import Suite

__version__: str

__all__ = [
    "ImageSource",
    "InputError",
    "Probe",
    "RandomConditions",
    "Recipe",
    "Referee",
    "Run",
    "Suite",
    "annotate",
    "compare",
    "crosscheck",
    "explain",
    "export",
    "export_votes",
    "generate",
    "import_votes",
    "load_runner",
    "open_run",
    "open_suite",
    "rank",
    "replay",
    "report",
    "rerender",
    "sample",
    "scan",
    "score",
    "study",
    "train",
]
