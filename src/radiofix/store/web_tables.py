"""What a site has beside its survey: plans, drawn places, taps and test walks. Also the web app's own records."""

from sqlalchemy import BigInteger, Column, ForeignKey, LargeBinary, Table, Text

from radiofix.store.server_tables import TRANSIENT, _columns, _numbered, _of
from radiofix.store.tables import Id, metadata

plans = _numbered(
    "plans",
    _of("site_id", "sites"),
    *_columns(settings=Text, rank=BigInteger, width_px=BigInteger, height_px=BigInteger),  # `settings` is JSON
    *_columns(digest=Text, data=LargeBinary),
)
# `version` rises whenever stored scans are given other places. It is part of every tile's signature.
places = Table(
    "places", metadata, _of("site_id", "sites", primary_key=True), *_columns(version=BigInteger, outlines=Text)
)
test_walks = _numbered(
    "test_walks",
    _of("site_id", "sites"),
    *_columns(source=Text, time_us=BigInteger, scans=BigInteger, data=LargeBinary),
)
# Timed taps, and what joining a scan log to them made.
tap_logs = _numbered(
    "tap_logs",
    _of("site_id", "sites"),
    *_columns(taps=Text),
    Column("import_id", Id, ForeignKey("imports.id", ondelete="SET NULL")),
    Column("test_walk_id", Id, ForeignKey("test_walks.id", ondelete="SET NULL")),
)
# Each survey scan's cross-validated error, as of a version of the survey.
validations = Table(
    "validations", metadata, _of("site_id", "sites", primary_key=True),
    *_columns(survey_version=BigInteger, data=LargeBinary), info=TRANSIENT,
)  # fmt: skip

preferences = Table("preferences", metadata, Column("name", Text, primary_key=True), *_columns(value=Text))
# The counters' totals at the end of each minute in which they changed.
samples = Table(
    "samples", metadata, Column("minute", BigInteger, primary_key=True, autoincrement=False), *_columns(totals=Text),
    info=TRANSIENT,
)  # fmt: skip

# The last scan of a person's followed device that got no fix, for the page that explains it.
refusals = Table(
    "refusals",
    metadata,
    _of("device_id", "devices", primary_key=True),
    *_columns(time_us=BigInteger, expires_us=BigInteger, reason=Text, scan=LargeBinary),
    info=TRANSIENT,
)
