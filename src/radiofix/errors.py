"""Everything radiofix raises on purpose. Each message names the cause and can be shown to a user.

A message or remark names an option as `name=value`, in backticks: "say `levels=unsigned`", "name it with
`timezone=ZONE`". That is how the API and Python take it. The command line respells it as a flag (`with_flags` in
cli/output.py), and a page as the label of its field (`withLabels` in forms.js).
"""


class RadiofixError(Exception):
    """The root of the tree."""


class InputError(RadiofixError, ValueError):
    """A scan, file, name or option is not valid."""


class FrameError(InputError):
    """Local metres and WGS 84 were mixed."""


class TooLargeError(InputError):
    """A request is past a stated limit of size."""


class AuthenticationError(RadiofixError):
    """Credentials are missing or wrong."""


class ForbiddenError(RadiofixError):
    """The caller is known, and may not do this."""


class RateLimitError(RadiofixError):
    """Too many requests, too quickly."""

    def __init__(self, message: str, retry_after_s: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class NotFoundError(RadiofixError, LookupError):
    """A named site or import does not exist."""


class ConflictError(RadiofixError):
    """A name is taken, or what is stored does not allow the change."""


class StoreError(RadiofixError):
    """The database cannot be reached, read or written."""


class DiskFullError(StoreError):
    """There is no room to write. Nothing of the change was stored."""


class PluginError(RadiofixError):
    """An installed positioning module is broken."""
