"""The error for a run that went wrong though its input was good."""


class TrainingDiverged(Exception):
    """The loss or its gradient was not finite. The message says where the last good adapter is."""
