"""The errors that are the user's to fix. The command line prints them as one line, with no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(ValueError):
    """Input, settings or surroundings cannot be used. The message names the cause and a way forward."""


class StateError(UserError):
    """Saved state is damaged, of another kind, from a later release, or at odds with the settings."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A file that cannot be opened is named by Python's own error, and one that runs out of room is not."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(f"cannot write {path}: {error.strerror}") from error
