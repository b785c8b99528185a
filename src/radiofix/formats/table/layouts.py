"""Which layout a table or text log has."""

import io
import re
from collections.abc import Callable

from radiofix.errors import InputError
from radiofix.formats.containers import HEAD_BYTES, read_all
from radiofix.formats.intake import Intake
from radiofix.formats.table.long import WIGLE, app_of, long_rows, read_long
from radiofix.formats.table.roles import is_long, roles_of
from radiofix.formats.table.sheets import Sheet, decoded, text_sheet
from radiofix.formats.table.wide import read_wide
from radiofix.formats.vendors import getsensordata, wigle
from radiofix.formats.vendors.competition import TRACE, read_trace
from radiofix.formats.vendors.mannheim import MANNHEIM, read_mannheim
from radiofix.formats.vendors.pairs import read_pair
from radiofix.model.scans import Scans

_ONLY_NUMBERS = re.compile(rb"(?i)(?:[-+\d.,;|e\s\"]|nan)*")


def read_text(
    stream: io.BufferedReader, companions: dict[str, str], read: Callable[[str], bytes], intake: Intake
) -> Scans:
    """`read` gives the contents of one of the `companions`."""
    text = decoded(read_all(stream), intake)
    if TRACE.search(text, 0, HEAD_BYTES):
        return read_trace(text, intake)
    if MANNHEIM.search(text, 0, HEAD_BYTES):
        return read_mannheim(text, intake)
    if getsensordata.LOG.search(text, 0, HEAD_BYTES):
        return getsensordata.read_log(text, intake)
    if wigle.is_unstarted(text):
        return Scans.concatenate([])
    headerless = _ONLY_NUMBERS.fullmatch(text[:2048].rstrip(b"naNA"))
    if companions or (headerless and "rss" in intake.name.lower() and intake.purpose != "survey"):
        return read_pair(text, companions, read, intake)
    if headerless:
        raise InputError(
            "has no header. A file of levels alone needs rss in its name, and beside it or in the same zip "
            "the file of coordinates, with crd in that place"
        )
    sheet = text_sheet(text, intake)
    if app_of(sheet) is not WIGLE:
        return read_sheet(sheet, intake)
    roles, version = roles_of(sheet, intake, from_app=True), wigle.version_of(text)
    if (rows := wigle.as_written(sheet, roles, intake)) is None:
        sheet = text_sheet(text := wigle.repaired(text, sheet), intake)
        rows = long_rows(sheet, roles, intake)
    del text, sheet  # these logs run to hundreds of megabytes
    return wigle.read_wigle(rows, version)


def read_sheet(sheet: Sheet, intake: Intake) -> Scans:
    roles = roles_of(sheet, intake, from_app=app_of(sheet) is not None)
    if is_long(roles):
        return read_long(long_rows(sheet, roles, intake))
    return read_wide(sheet, roles, intake)
