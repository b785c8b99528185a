"""Counts of what other programs sent in vain. Most of them cannot be told, so the Activity page shows it."""

from radiofix.errors import AuthenticationError, InputError, RadiofixError, RateLimitError
from radiofix.model.decoder import Notes
from radiofix.runtime.worker import Worker

_REFUSALS = {
    InputError: "messages that could not be read",
    AuthenticationError: "messages with an unknown name or key",
    RateLimitError: "messages over the rate limit",
}


def count_unread(worker: Worker, protocol: str, notes: Notes) -> None:
    """A label holds nothing that a sender chose, so the names of unknown fields are left out."""
    for what, count in notes.items():
        label = "values of unknown fields" if what.startswith("values of the unknown field") else what
        worker.write_buffer.counts["unread", protocol, label] += count


def count_refusal(worker: Worker, protocol: str, error: RadiofixError, messages: int = 1) -> None:
    what = next((what for kind, what in _REFUSALS.items() if isinstance(error, kind)), "messages that were refused")
    count_unread(worker, protocol, Notes({what: messages}))
