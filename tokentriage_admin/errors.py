"""Failures that a user can act on. Their text is shown as it is, never as a traceback."""


class UserError(Exception):
    """Bad input, or a state of affairs that the message says how to mend."""


class Unavailable(UserError):
    """The ledger cannot give a whole answer now, but may later."""


class Busy(UserError):
    """Too much work is already under way."""
