"""The errors that a user can cause, and is shown without a traceback."""


class UnseamError(Exception):
    """Bad usage or bad input. The message names the cause and what to do about it."""


class ModelError(UnseamError):
    """The file is not a usable `.tflite` model."""


class PastLimit(ModelError):
    """The model may be sound, but is past a limit that `docs/reference/limits.md` states."""


class OutOfTime(UnseamError):
    """The time limit that the user gave has passed."""
