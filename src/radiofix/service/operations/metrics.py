"""Counters. They are summed in the database, so any worker of any server gives the totals of all."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from radiofix.service import Database
from radiofix.store.operations import logs

# A counter's name, then the values of its labels.
Series = tuple[str, ...]

# No label may name a person or device, nor the site or place of a fix.
COUNTERS = {
    "requests": ("HTTP requests", "method", "route", "status"),
    "fixes": ("Scans answered, by the source of the fix or the reason for none", "status", "outcome"),
    "observed_scans": ("Located scans offered to the transmitter monitor", "outcome"),
    "events": ("Events about sites, such as a transmitter's change of state", "type", "site", "state"),
    "webhook_posts": ("Attempts to deliver to a webhook", "outcome"),
    "unread": ("What other programs sent that could not be used", "protocol", "what"),
    "map_builds": ("Maps rebuilt in the background",),
    "errors": ("Failures of the server",),
}
BOUNDS_S = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0)
_BUCKETS = (*map(str, BOUNDS_S), "+Inf")


def bucket_of(duration_s: float) -> str:
    return _BUCKETS[bisect_left(BOUNDS_S, duration_s)]


def totals(database: Database) -> dict[Series, float]:
    """Beside the `COUNTERS`: ("seconds", route), ("durations", route, bucket) and ("locating", bucket)."""
    with database.read() as connection:
        return logs.counts(connection)


class _Totals:
    def __init__(self, counts: Mapping[Series, float]) -> None:
        self._counts = counts

    def collect(self) -> Iterator[Metric]:
        named: defaultdict[str, dict[Series, float]] = defaultdict(dict)
        for (name, *labels), value in self._counts.items():
            named[name][tuple(labels)] = value
        for name, (description, *label_names) in COUNTERS.items():
            counter = CounterMetricFamily(f"radiofix_{name}", description, labels=label_names)
            for series, value in named[name].items():
                counter.add_metric(series, value)
            yield counter
        histogram = HistogramMetricFamily("radiofix_request_duration_seconds", "Time to answer", labels=["route"])
        for (route,), total_s in named["seconds"].items():
            counts = accumulate(named["durations"].get((route, bucket), 0.0) for bucket in _BUCKETS)
            histogram.add_metric([route], list(zip(_BUCKETS, counts, strict=True)), total_s)
        yield histogram


def prometheus_text(database: Database) -> bytes:
    return generate_latest(_Totals(totals(database)))
