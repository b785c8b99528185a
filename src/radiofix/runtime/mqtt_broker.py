"""Where the broker is, and which topics are ours."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qs, quote, unquote, urlsplit

from radiofix.errors import InputError

PREFIX = "radiofix"
_TOPIC_PART = re.compile(r"[A-Za-z0-9_-]+")
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    prefix: str = PREFIX
    discovery: str = "homeassistant"

    @classmethod
    def of(cls, url: str) -> Self:
        """The message does not quote the URL, which may hold a password."""
        try:
            parts = urlsplit(url)
            port, prefix = parts.port or _PORTS[parts.scheme], parts.path.strip("/") or PREFIX
            options = parse_qs(parts.query, strict_parsing=True)
            discovery = options.pop("discovery", [cls.discovery])[-1]
            plain = _TOPIC_PART.fullmatch(prefix) and _TOPIC_PART.fullmatch(discovery)
            if parts.scheme in _PORTS and parts.hostname and plain and not options:
                username, password = (each and unquote(each) for each in (parts.username, parts.password))
                return cls(parts.hostname, port, parts.scheme == "mqtts", username, password, prefix, discovery)
        except (KeyError, ValueError):
            pass
        raise InputError("give the broker as mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX][?discovery=PREFIX]")

    @property
    def status_topic(self) -> str:
        return f"{self.prefix}/status"


def topic_part(name: str) -> str:
    """A name as one level of a topic, which `/`, `+` and `#` would break."""
    return quote(name, safe="@ :")
