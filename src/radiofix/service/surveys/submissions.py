"""Daily counts of what was submitted to a site, what was skipped, and how well the map had located the rest."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from radiofix.model.decoder import Notes
from radiofix.model.fixes import Fixes
from radiofix.model.frames import separations_m
from radiofix.model.records import moment
from radiofix.model.scans import DAY_US
from radiofix.schemas.protocols import SourceAccuracy, SubmissionDay, Submissions
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.site_access import usable_site
from radiofix.store import Connection, clock, protocols, sites

# Counts by kind and name. The kinds are "reports", "skipped", and for each source "error_cm", "within" and its own
# name, under which the errors are counted in bins.
Tally = Counter[tuple[str, str]]

_BIN_RATIO, _LEAST_M = 1.05, 0.1


def tally(reports: int, usable: int, added: int, skipped: Notes) -> Tally:
    counts = Tally({("reports", "all"): reports, ("reports", "added"): added, ("reports", "repeated"): usable - added})
    return counts + Tally({("skipped", why): count for why, count in skipped.items()})


def scored(fixes: Fixes) -> Tally:
    """Against the positions of the queries."""
    located = fixes.ok & ~np.isnan(fixes.rows["lat"])
    found, truth = fixes.rows[located], fixes.queries.rows[located]
    errors_m = separations_m(*(each.copy() for each in (found["lat"], found["lon"], truth["north"], truth["east"])))
    bins = np.rint(np.log(np.maximum(errors_m, _LEAST_M)) / np.log(_BIN_RATIO)).astype(int)
    counts = Tally({("reports", "unlocated"): len(fixes) - len(found)})
    for key, error_m, radius_m, bin_ in zip(
        found["source"].tolist(), errors_m.tolist(), found["radius_m"].tolist(), bins.tolist(), strict=True
    ):
        source = fixes.texts[key]
        counts[source, str(bin_)] += 1
        counts["error_cm", source] += round(100 * error_m)
        counts["within", source] += error_m <= radius_m
    return counts


def record(connection: Connection, name: str, counts: Tally) -> None:
    if site := sites.find(connection, name, lock=True):
        protocols.count_submissions(connection, site.id, clock.now_us() // DAY_US * DAY_US, counts)


def summarise(database: Database, caller: Caller, name: str, days: int) -> Submissions:
    """Of today, in UTC, and the days before it."""
    whole = Tally()
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        by_day = protocols.submissions_after(connection, site.id, clock.now_us() - days * DAY_US)
    for counts in by_day.values():
        whole.update(counts)
    sources = sorted({kind for kind, _ in whole} - {"reports", "skipped", "error_cm", "within"})
    return Submissions(
        whole["reports", "all"],
        whole["reports", "added"],
        whole["reports", "repeated"],
        {why: count for (kind, why), count in whole.most_common() if kind == "skipped"},
        whole["reports", "unlocated"],
        [_accuracy(whole, source) for source in sources],
        [_day(day_us, counts, sources) for day_us, counts in by_day.items()],
    )


def _accuracy(counts: Tally, source: str) -> SourceAccuracy:
    located, (median_m, p95_m) = _percentiles(counts, [source], 50, 95)
    mean_m, within = counts["error_cm", source] / 100 / located, counts["within", source] / located
    return SourceAccuracy(source, located, round(mean_m, 1), median_m, p95_m, round(within, 3))


def _day(day_us: int, counts: Tally, sources: Iterable[str]) -> SubmissionDay:
    located, median_m = _percentiles(counts, sources, 50)
    reports, added = counts["reports", "all"], counts["reports", "added"]
    return SubmissionDay(moment(day_us).date(), reports, added, located, median_m[0] if located else None)


def _percentiles(counts: Tally, sources: Iterable[str], *percents: int) -> tuple[int, list[float]]:
    """How many errors there are, and their percentiles."""
    if not (bins := [(int(bin_), count) for (kind, bin_), count in counts.items() if kind in sources]):
        return 0, []
    numbers, weights = np.array(bins).T
    found = np.percentile(numbers, percents, weights=weights, method="inverted_cdf")
    return int(weights.sum()), [round(float(_BIN_RATIO**each), 1) for each in found]
