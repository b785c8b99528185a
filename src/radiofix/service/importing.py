"""From a file, as the reader found it, to something that can be stored."""

from functools import partial

import msgspec

from radiofix.formats.preview import Preview
from radiofix.formats.reader import Reader
from radiofix.model.errors import InputError
from radiofix.model.scans import Scans
from radiofix.model.towers import merged
from radiofix.service import Database, Progress, no_progress
from radiofix.service.spooling import Spool
from radiofix.service.survey_fit import survey_fit
from radiofix.service.surveying import Upload
from radiofix.store import sites


def preview_for_site(database: Database, name: str, reader: Reader, scans: Scans) -> Preview:
    """The reader's `scans` as the site would store them, or the site's refusal."""
    with database.read() as connection:
        if (site := sites.find(connection, name)) is None:
            return reader.preview(scans)
        fit = survey_fit(connection, site, reader.name, [scans], towers=bool(reader.intake.towers))
    preview = reader.preview(fit.convert(scans))
    return msgspec.structs.replace(preview, remarks=[*preview.remarks, *fit.remarks])


def upload_of(reader: Reader, progress: Progress = no_progress) -> Upload:
    """Reads the whole source, for `import_surveys`. The reader's purpose is "survey"."""
    scans = Spool(reader.batches(partial(progress, f"Reading {reader.name}")))
    if len(scans) and not scans.readings:
        raise InputError(f"{reader.name} holds no usable reading; each needs an `id` and a negative `rssi_dbm`")
    towers = merged(reader.intake.towers)
    if reader.intake.towers and not len(towers):
        raise InputError(f"{reader.name} holds no usable tower in the chosen countries and box")
    return Upload(reader.name, scans, towers)
