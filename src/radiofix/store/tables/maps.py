"""What is built from a survey."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text

from radiofix.store.tables.columns import optional, primary, reference, required, table

tunings = table(
    "tunings",
    reference("site_id", "sites", primary_key=True),
    *primary(radio=Text, region=BigInteger),
    *required(version=BigInteger),  # of the survey that it was tuned on
    *required(scans=BigInteger),
    *required(tuning=Text),  # JSON
    Column("listed", Text, nullable=False, server_default=""),  # a digest of the inventory that it was tuned with
)

calibrations = table(
    "calibrations",
    reference("site_id", "sites", primary_key=True),
    *required(inputs=Text),
    *required(adjustments=Text),  # JSON
)

# A tile is named by a digest of all that went into it, and never changes.
tiles = table(
    "tiles",
    reference("site_id", "sites", primary_key=True),
    *primary(signature=Text),
    *required(radio=Text, survey_version=BigInteger, tally=LargeBinary, data=LargeBinary),
    *optional(points=LargeBinary),  # an array of SURVEY_POINT
)

# The tiles that make up each site's map now.
map_tiles = table(
    "map_tiles",
    reference("site_id", "sites", primary_key=True),
    *primary(position=Integer),
    *required(signature=Text),
)

# Each survey scan's cross-validated error, as of a version of the survey.
validations = table(
    "validations",
    reference("site_id", "sites", primary_key=True),
    *required(survey_version=BigInteger, data=LargeBinary),
    transient=True,
)
