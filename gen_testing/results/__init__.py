"""What the public functions return, except reports: each result's keys, lines and pictures."""

from gen_testing.results.analyses import Crosschecked, Explanations, Ranks
from gen_testing.results.comparison import Compared
from gen_testing.results.samples import Rerendered, Samples, Scores
from gen_testing.results.suites import Exported, Replay, TrainingSet
from gen_testing.results.training import Trained
from gen_testing.results.votes import ImportedVotes

__all__ = [
    "Compared",
    "Crosschecked",
    "Explanations",
    "Exported",
    "ImportedVotes",
    "Ranks",
    "Replay",
    "Rerendered",
    "Samples",
    "Scores",
    "Trained",
    "TrainingSet",
]
