"""Values from other programs' JSON, which may be missing, quoted or of any type. None stands for unusable."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from radiofix.formats.quality import EARLIEST_S
from radiofix.model.decoder import label_of, parse_json
from radiofix.model.structs import MAX_TEXT_LENGTH

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PLAUSIBLE_S = (EARLIEST_S, 4.1e9)  # until the year 2100
# Of Wi-Fi and Bluetooth. Android and bleak give -127 for a reading that has no level.
FAINTEST_DBM = -126.0


def loads(body: bytes | str) -> Any:
    """An empty body is an empty object. One SSID that is not UTF-8 does not cost the whole body."""
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError):
        text = body if isinstance(body, str) else body.decode("utf-8-sig", "replace")
        return parse_json(text) if text.strip() else {}


def number(value: Any, low: float = -1e18, high: float = 1e18) -> float | None:
    if type(value) is str:
        try:
            value = float(value)
        except ValueError:
            return None
    return value if type(value) in (int, float) and low <= value <= high else None


def text(value: Any) -> str | None:
    if type(value) is not str:
        return None if number(value) is None else label_of(value)
    # JSON can spell half a surrogate pair, which is not Unicode.
    return (value if value.isascii() else value.encode(errors="replace").decode())[:MAX_TEXT_LENGTH] or None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def moment(value: Any) -> datetime | None:
    """From Unix milliseconds or seconds, or ISO 8601, which these protocols define to be in UTC."""
    count = number(value)
    if count is None and isinstance(value, str):
        try:
            time = datetime.fromisoformat(value)
        except ValueError:
            return None
        count = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    for per_second in (1000, 1):
        if count is not None and _PLAUSIBLE_S[0] <= count / per_second <= _PLAUSIBLE_S[1]:
            return _EPOCH + timedelta(milliseconds=round(count * (1000 / per_second)))
    return None
