"""The errors that the command line prints as a message, without a traceback."""


class InputError(ValueError):
    """A file, a row or a setting cannot be used. The message names it and says what is accepted."""


class TrainingError(RuntimeError):
    """Training stopped before its end. The last good checkpoint is kept."""


class Diverged(TrainingError):
    """The loss or a weight stopped being finite."""


class NoWeights(InputError):
    """Pretrained weights could not be downloaded."""


class NoSuchColumn(InputError):
    """A table lacks the column that was asked for by name."""
