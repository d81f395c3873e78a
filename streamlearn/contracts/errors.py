"""Errors that are shown to the user as a message."""


class StreamlearnError(Exception):
    """A failure while running. The message gives the place, the cause and the fix."""

    exit_code = 1


class ConfigError(StreamlearnError):
    """A wrong command or config.

    >>> import streamlearn
    >>> try:
    ...     streamlearn.Session({"label": "y", "learners": ["winow"]})
    ... except ConfigError as error:
    ...     print(error)
    config: learners[0].type: there is no learner 'winow'. Did you mean 'winnow'?
    """

    exit_code = 2


class Disconnected(StreamlearnError):
    """A passing failure. A run that has started waits, then resumes from its checkpoint."""


class Replaced(StreamlearnError):
    """What a source has already read of its input is no longer the same."""


class Superseded(StreamlearnError):
    """Another process has taken over this one's input."""


class LearnerError(StreamlearnError):
    """A learner raised. Its own exception is the `__cause__`."""
