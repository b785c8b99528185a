"""Where devices are now, and the rules that watch them."""

from sqlalchemy import BigInteger, Double, Text

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

# One with `entered_us` is a visit that has not ended. The others are places that a device may be entering.
presences = table(
    "presences",
    reference("device_id", "devices", primary_key=True),
    *primary(site_id=BigInteger, place=Text),  # a foreign key would have fixes wait for whoever has locked the site
    *optional(entered_us=BigInteger),
    *required(doubt=Double, doubted_us=BigInteger, needed=Double),
    transient=True,
)

rules = numbered(
    "rules",
    reference("user_id", "users"),
    reference("site_id", "sites", nullable=True),
    *required(name=Text, condition=Text),
    *optional(place=Text, kind=Text, asset=Text, duration_s=BigInteger, threshold=BigInteger),
)

# The occurrences that have been announced and still last, so that no server announces them again.
alerts = table("alerts", reference("rule_id", "rules", primary_key=True), *primary(occurrence=Text), transient=True)
