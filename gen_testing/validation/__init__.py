"""People judging a run: votes, verdicts, agreement, the queue and the panel."""

__all__: list[str] = []
