"""JSON to `Scan`. Clean input takes one typed pass; anything else is tidied first, then checked as strictly."""

import json
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.model.structs import MAX_READINGS, Gnss, Imu, Motion, Position, Reading, Scan
from radiofix.model.validation import plain_words

# Counts of what was left out of otherwise good scans, by description.
Notes = Counter[str]
IMPOSSIBLE = "impossible readings"

_decoder = msgspec.json.Decoder(Scan)
_LABELS = {"id", "ssid", "device", "trace", "floor", "building", "place"}
_RADIOS = ("wifi", "cell", "ble", "uwb")


def decode_scan(text: str | bytes, notes: Notes) -> Scan:
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError):
        return convert_scan(parse_json(text), notes)


def parse_json(text: str | bytes) -> Any:
    """The standard library's parser also takes the NaN that Python programs write for a missing level."""
    try:
        return json.loads(text.encode() if isinstance(text, str) else text)
    except UnicodeError:
        raise InputError("not UTF-8 text") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
        raise InputError(f"not valid JSON: {error.msg.lower().removesuffix(' at')} at {where}") from None
    except RecursionError:
        raise InputError("JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def convert_scan(value: Any, notes: Notes) -> Scan:
    """Accepts any letter case in names, numbers for labels and text for numbers; drops unusable readings."""
    if not isinstance(value, dict):
        raise InputError("a scan must be a JSON object")
    fields = _tidy(value, Scan, notes)
    if value and not fields and any(item is not None for item in value.values()):
        raise InputError(f"no field of a scan here; expected some of {', '.join(Scan.__struct_fields__)}")
    for name, shape in (("position", Position), ("gnss", Gnss), ("motion", Motion), ("imu", Imu)):
        if isinstance(fields.get(name), dict):
            # A receiver that has no fix yet may write its fields all the same, as nulls.
            blank = all(item is None or item != item for item in fields[name].values())
            fields[name] = None if blank else _tidy(fields[name], shape, notes)
    for radio in _RADIOS:
        if isinstance(fields.get(radio), list) and len(fields[radio]) <= MAX_READINGS:
            readings = [_reading(item, notes) for item in fields[radio]]
            fields[radio] = [reading for reading in readings if reading is not None]
    return _convert(fields)


def _convert(fields: dict[str, Any]) -> Scan:
    try:
        # Through JSON again, which turns a stray NaN into null and refuses text that is not Unicode.
        return msgspec.json.decode(msgspec.json.encode(fields), type=Scan, strict=False)
    except RecursionError:
        raise InputError("JSON is nested too deeply") from None
    except (ValueError, TypeError) as error:
        raise InputError(plain_words(error)) from None


def _tidy(value: dict[Any, Any], shape: type[msgspec.Struct], notes: Notes) -> dict[str, Any]:
    fields = {}
    for spelling, given in value.items():
        name, item = str(spelling).strip().lower(), _builtin(given)
        if name not in shape.__struct_fields__:
            notes[f"values of the unknown field {spelling!r:.40}"] += 1
        elif item is not None and item == item:  # null and NaN both mean absent
            fields[name] = label_of(item) if name in _LABELS and type(item) in (int, float) else item
    return fields


def _reading(value: Any, notes: Notes) -> Reading | None:
    if isinstance(value, dict):
        try:
            reading = msgspec.convert(_tidy(value, Reading, notes), Reading, strict=False)
            (reading.id + (reading.ssid or "")).encode()  # JSON can spell half a surrogate pair, which is not Unicode
            return reading
        except ValueError:
            pass
    notes[IMPOSSIBLE] += 1
    return None


def label_of(value: object) -> str:
    """A floor saved as 1.0 is floor "1"."""
    value = _builtin(value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


@lru_cache(4096)
def tidy_label(text: str) -> str:
    """Names that look the same are one name, however their spaces, accents and minus were typed."""
    tidy = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()
    return "-" + tidy[1:] if tidy.startswith("−") else tidy


def _builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
