"""The errors that are the user's to fix. The command line prints them as one line, with no traceback."""


class UserError(ValueError):
    """Input, settings or surroundings cannot be used. The message names the cause and a way forward."""


class StateError(UserError):
    """Saved state is damaged, of another kind, from a later release, or at odds with the settings."""
