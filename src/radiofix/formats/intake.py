"""One source as it is being read: what was asked for, what was found, and what was left out."""

from dataclasses import dataclass, field
from typing import Literal, SupportsInt

from radiofix.errors import InputError
from radiofix.formats.containers import Allowance
from radiofix.formats.options import ReadOptions
from radiofix.model.decoder import Notes
from radiofix.util.arrays import Array

# A survey needs a position for every scan, all in one frame. The positions in a table of queries are not read,
# and a log of queries keeps the scans whose fix was poor. "any" reads the positions that there are.
Purpose = Literal["survey", "queries", "any"]
_LISTED_ERRORS = 5


class LineError(InputError):
    """Its message starts with the line or row at fault."""


@dataclass
class Intake:
    options: ReadOptions
    purpose: Purpose
    name: str  # of the file at hand, which may lie within a zip
    allowance: Allowance = field(default_factory=Allowance)
    uploaded: bool = False
    testing: bool = False  # of a file that holds both a survey and a test, the test is wanted
    layout: str = ""
    storage: dict[str, str] = field(default_factory=dict)  # such as the encoding and separator
    columns: dict[str, str] = field(default_factory=dict)  # role -> name
    unused_columns: list[str] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)  # counts of what was dropped, by description
    remarks: list[str] = field(default_factory=list)  # assumptions that the user should check
    skipped: int = 0  # invalid lines
    first_errors: list[str] = field(default_factory=list)
    towers: list[Array] = field(default_factory=list)

    def invalid(self, where: str, cause: object, count: int = 1, *, tolerated: bool = False) -> None:
        """Refuse the file, or count `count` lines as skipped."""
        if not (tolerated or self.options.skip_invalid):
            raise LineError(f"{where}: {cause}") from None
        self.skipped += count
        self.first_errors += [f"{self.name}, {where}: {cause}"][: _LISTED_ERRORS - len(self.first_errors)]

    def dropped(self, what: str, count: SupportsInt) -> None:
        if count:
            self.notes[what] += int(count)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
