"""Errors that a user can mend."""


class UserError(Exception):
    """Bad input or a bad setting. The message names the thing, the cause and the way out."""


class SharedError(UserError):
    """A `UserError` that every rank raises at the same point, so that all can end in good order."""


class Interrupted(SharedError):
    """A signal ended training early. The run is saved, and the same call resumes it."""
