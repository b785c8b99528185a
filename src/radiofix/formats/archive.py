"""A whole site as one zip file. Its parts are read by name, into memory, and checked like any other input."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Meta, Struct

from radiofix.errors import InputError
from radiofix.formats.atomic_files import StrPath
from radiofix.formats.containers import ARCHIVE_MANIFEST, MAX_EXPANDED_BYTES, ZIP_MAGIC, Allowance, Zip
from radiofix.formats.export.writer import write_stream
from radiofix.formats.intake import Intake
from radiofix.formats.jsonl import JsonScans
from radiofix.formats.options import ReadOptions
from radiofix.model.frames import ControlPoint
from radiofix.model.ids import Radio
from radiofix.model.listed import Listed
from radiofix.model.scans import Frame, Scans
from radiofix.model.towers import NO_TOWERS, TOWER
from radiofix.monitor.health import SiteHealth
from radiofix.monitor.status import Status
from radiofix.monitor.version1 import health_from, status_from
from radiofix.radiomap.squares import SQUARE
from radiofix.schemas.inventory import InventoryEdit, first_inventory, inventory_after
from radiofix.schemas.plans import Outline, PlanSettings
from radiofix.schemas.transmitters import Change
from radiofix.schemas.walls import Wall
from radiofix.util.arrays import Array

# Rises when an older radiofix would lose or misread something, as with any change to TOWER or SQUARE.
VERSION = 2
_SURVEY, _STATES, _INVENTORY = "survey.jsonl", "transmitters.msgpack", "inventory.json"

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Key = Annotated[int, Meta(ge=Radio.WIFI.first_key, lt=max(radio.end_key for radio in Radio))]
Source = Annotated[str, Meta(max_length=1000, pattern=r"^[^\x00]*$")]
Moment = Annotated[datetime, Meta(tz=True)]


class ImportEntry(Struct, frozen=True):
    """Scans are numbered from 0, by their line in the survey."""

    source: Source
    time: Moment
    scans: Count
    added: Count
    holds: list[Count]
    replaces: dict[Count, Annotated[int, Meta(ge=0, le=255)]]  # for older scans, the bits of the radios it put aside


class PlanEntry(Struct, frozen=True):
    settings: PlanSettings
    width_px: Count
    height_px: Count


class WalkEntry(Struct, frozen=True):
    source: Source
    time: Moment


class Manifest(Struct, frozen=True):
    """The nth import's towers, plan's picture and test walk's scans are files of their own."""

    version: int
    name: str
    control_points: list[ControlPoint]
    imports: list[ImportEntry]
    plans: list[PlanEntry]  # from the bottom up
    places: list[Outline]
    test_walks: list[WalkEntry]
    frame: Frame = Frame.NONE  # which an inventory alone does not show, since it may hold positions of both kinds
    walls: list[Wall] = []


class ChangeEntry(Struct, frozen=True):
    key: Key
    shown_by: Count | None  # the number of an import
    change: Change


class States(Struct, frozen=True):
    health: SiteHealth
    statuses: list[Status]
    changes: list[ChangeEntry]


class EditEntry(Struct, frozen=True):
    made_by: Count | None  # the number of an import
    edit: InventoryEdit


class _FirstStates(Struct):
    vigil: dict[str, Any]
    dossiers: list[dict[str, Any]]
    changes: list[ChangeEntry]


class _Versioned(Struct):
    version: int


class Contents(NamedTuple):
    """What `write_archive` takes. The last three go entry for entry with lists in the manifest."""

    manifest: Manifest
    states: States
    inventory: list[EditEntry]
    survey: Iterable[Scans]
    towers: Iterable[Array]
    pictures: Iterable[bytes]
    test_walks: Iterable[Scans]


def write_archive(contents: Contents, stream: IO[bytes]) -> int:
    """Returns the number of survey scans."""
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as file:
        file.writestr(ARCHIVE_MANIFEST, msgspec.json.encode(contents.manifest))
        file.writestr(_STATES, msgspec.msgpack.encode(contents.states, enc_hook=lambda squares: squares.tobytes()))
        file.writestr(_INVENTORY, msgspec.json.encode(contents.inventory))
        for number, towers in enumerate(contents.towers):
            if len(towers):
                file.writestr(f"towers/{number}.bin", towers.tobytes())
        for number, picture in enumerate(contents.pictures):
            file.writestr(f"plans/{number}.webp", picture, zipfile.ZIP_STORED)
        for number, walk in enumerate(contents.test_walks):
            with file.open(f"test_walks/{number}.jsonl", "w", force_zip64=True) as member:
                write_stream([walk], member, ".jsonl")
        with file.open(_SURVEY, "w", force_zip64=True) as member:
            return write_stream(contents.survey, member, ".jsonl")


class Archive:
    """Errors start with `name`, if it has one."""

    def __init__(self, parts: Zip, name: str = "") -> None:
        self._parts, self._prefix, self._names = parts, name and f"{name}: ", set(parts.names)
        with self._reading(ARCHIVE_MANIFEST) as stream:
            text = stream.read()
            version = msgspec.json.decode(text, type=_Versioned).version
            if version <= VERSION:
                self.manifest = msgspec.json.decode(text, type=Manifest)
        if version > VERSION:
            raise InputError(
                f"{self._prefix}a newer radiofix wrote this archive, in version {version} of the format; "
                f"this one reads up to version {VERSION}, so upgrade it"
            )

    @classmethod
    def at(cls, path: StrPath, max_expanded_bytes: int = MAX_EXPANDED_BYTES) -> Self | None:
        """None if that is some other file, or none."""
        try:
            if not Path(path).is_file():
                return None
            with Path(path).open("rb") as file:
                if file.read(4) not in ZIP_MAGIC:
                    return None
            parts = Zip(Path(path).read_bytes(), Allowance(max_expanded_bytes))
        except (OSError, InputError) as error:
            raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
        return cls(parts, str(path)) if ARCHIVE_MANIFEST in parts.names else None

    def survey(self) -> Iterator[Scans]:
        """Every stored scan, also those that later imports replaced."""
        count = 0
        for batch in self._scans(_SURVEY):
            count += len(batch)
            yield batch
        entries = self.manifest.imports
        held = np.unique(np.concatenate([np.empty(0, int), *(np.array(each.holds, int) for each in entries)]))
        if not np.array_equal(held, np.arange(count)) or any(at >= count for each in entries for at in each.replaces):
            raise self._damaged(_SURVEY, "its scans are not those that the imports list")

    def in_use(self) -> Scans:
        """The survey as the map sees it: `scanned` leaves out the radios that were replaced."""
        scans = Scans.concatenate(list(self.survey()))
        rows = scans.rows.copy()
        for entry in self.manifest.imports:
            rows["scanned"][list(entry.replaces)] &= ~np.array(list(entry.replaces.values()), np.uint8)
        return Scans(rows, scans.offsets, scans.readings, scans.texts)

    def unreplaced(self) -> Scans:
        """The scans of which nothing was replaced."""
        scans = Scans.concatenate(list(self.survey()))
        return scans[np.delete(np.arange(len(scans)), [at for each in self.manifest.imports for at in each.replaces])]

    def towers(self) -> list[Array]:
        """For each import."""
        return [self._towers(f"towers/{number}.bin") for number in range(len(self.manifest.imports))]

    def picture(self, number: int) -> bytes:
        with self._reading(f"plans/{number}.webp") as stream:
            if not ((data := stream.read()).startswith(b"RIFF") and data[8:12] == b"WEBP"):
                raise ValueError("not a WebP picture")
            return data

    def test_walk(self, number: int) -> Scans:
        return Scans.concatenate(list(self._scans(f"test_walks/{number}.jsonl")))

    def states(self) -> States:
        with self._reading(_STATES) as stream:
            data = stream.read()
            if self.manifest.version == 1:
                old = msgspec.msgpack.decode(data, type=_FirstStates)
                data = msgspec.msgpack.encode(
                    {
                        "health": health_from(old.vigil),
                        "statuses": list(map(status_from, old.dossiers)),
                        "changes": old.changes,
                    }
                )
            states = msgspec.msgpack.decode(data, type=States, dec_hook=_squares)
            msgspec.convert([each.key for each in states.statuses], list[Key])
            msgspec.convert([each.predecessor for each in states.statuses if each.predecessor], list[Key])
            if any((each.shown_by or 0) >= max(len(self.manifest.imports), 1) for each in states.changes):
                raise ValueError("a change names an import that is not there")
            return states

    def inventory(self) -> list[EditEntry]:
        """Oldest first."""
        if _INVENTORY not in self._names:
            statuses = msgspec.to_builtins(self.states().statuses, enc_hook=lambda _: None)
            return [EditEntry(None, edit)] if (edit := first_inventory(statuses)).put else []
        with self._reading(_INVENTORY) as stream:
            entries = msgspec.json.decode(stream.read(), type=list[EditEntry])
            if any(each.made_by is not None and each.made_by >= len(self.manifest.imports) for each in entries):
                raise ValueError("an edit names an import that is not there")
            return entries

    def listed(self) -> list[Listed]:
        """The inventory as it stood."""
        return inventory_after(each.edit for each in self.inventory())

    def _towers(self, name: str) -> Array:
        if name not in self._names:
            return NO_TOWERS
        with self._reading(name) as stream:
            towers = np.frombuffer(stream.read(), TOWER)
            if not ((np.abs(towers["lat"]) <= 90) & (np.abs(towers["lon"]) <= 180)).all():
                raise ValueError("a tower is not on the globe")
            return towers

    def _scans(self, name: str) -> Iterator[Scans]:
        with self._reading(name) as stream:
            yield from JsonScans(Intake(ReadOptions(), "survey", name)).batches(stream)

    @contextmanager
    def _reading(self, name: str) -> Iterator[io.BufferedReader]:
        if name not in self._names:
            raise self._damaged(name, "it is missing")
        try:
            yield self._parts.open(name)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise self._damaged(name, error) from None

    def _damaged(self, name: str, cause: object) -> InputError:
        return InputError(f"{self._prefix}damaged site archive: {name}: {cause}")


def _squares(_: type, data: Any) -> Array:
    squares = np.frombuffer(data, SQUARE)
    if not np.isfinite(squares["east"] + squares["north"]).all():
        raise ValueError("a square has no position")
    return squares
