"""What a run says about itself as it goes. A method may have more to say."""

from collections.abc import Mapping, Sequence

from chartground.models.adapter import TrainingLogEntry


class Commentary:
    def opening(self, counts: Mapping[str, int]) -> str:
        return "Training on {examples} examples of {charts} charts.".format_map(counts)

    def last_step(self, entries: Sequence[TrainingLogEntry]) -> TrainingLogEntry:
        """The last entry, with any figures that need the steps before it."""
        return entries[-1]

    def epoch(self, entries: Sequence[TrainingLogEntry]) -> str:
        """Given the entries of one epoch."""
        loss = sum(entry.loss for entry in entries) / len(entries)
        return f"Epoch {entries[-1].epoch}: mean loss {loss:.4f}"

    def closing(self, entries: Sequence[TrainingLogEntry]) -> None:
        """Called once the last step is taken."""
