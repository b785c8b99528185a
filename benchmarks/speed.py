"""From scans in memory to fixes on one core, beside FAISS flat search and scikit-learn."""

from functools import partial

import numpy as np
from common import Run, cpu_seconds, fitted, hardware, load
from comparisons import peers
from threadpoolctl import threadpool_limits

PAGE = "docs/benchmarks.md"
SETS = ("uji", "tut6", "mall", "jiading", "tut3")
SINGLES, ROUNDS, PROBE = 40, 3, 200


def _each(locate, queries):
    for query in queries:
        locate(query)


def _microseconds(contenders, count):
    """A scan's cost for each. They take turns, so that a busy moment of the machine falls on all alike."""
    rounds = [[cpu_seconds(work, repeats=1) for work in contenders] for _ in range(ROUNDS)]
    return (1e6 * np.min(rounds, axis=0) / count).tolist()


def _measure(name):
    survey, test = load(name)
    data = peers.matrices(survey, test)
    ours, regressor, searches = fitted(name).locate, peers.scikit_learn(data), peers.faiss_flat(data)
    ours(test[0])
    picked = np.linspace(0, len(test) - 1, SINGLES).astype(int)
    modes = {
        "batch": ([test], [data.test], [data.test[:PROBE]], len(test)),
        "one scan": ([test[at] for at in picked], data.test[picked, None], data.test[picked[:5], None], SINGLES),
    }
    for mode, (scans, rows, probe, count) in modes.items():
        search = min(searches, key=lambda each: cpu_seconds(partial(_each, each, probe), repeats=2))
        work = [partial(_each, ours, scans), partial(_each, search, rows), partial(_each, regressor.predict, rows)]
        yield mode, _microseconds(work, count)


def main(run):
    rows, gains = [], {}
    with threadpool_limits(1):
        for name in run.chosen:
            for mode, (ours_us, *peers_us) in _measure(name):
                gains[name, mode] = min(peers_us) / ours_us
                rows.append([f"`{name}`" if mode == "batch" else "", mode, ours_us, *peers_us, gains[name, mode]])
    run.write &= run.complete
    header = ["Set", "Call", "radiofix (µs)", "FAISS (µs)", "scikit-learn (µs)", "Times the faster peer"]
    run.table(PAGE, "speed", header, rows)
    run.publish(PAGE, "hardware", f"Measured on: {hardware()}.")
    if run.complete:
        times_us, ratios = [row[2] for row in rows if row[1] == "batch"], [gains[name, "batch"] for name in SETS]
        summary = (
            f"In a batch, one core locates a scan in about **{np.median(times_us):.0f} µs** (the median of five sets, "
            f"which range from {min(times_us):.0f} to {max(times_us):.0f} µs).\nThat is {np.median(ratios):.1f} times "
            f"the speed of the faster of FAISS and scikit-learn (from {min(ratios):.2f} to {max(ratios):.1f})."
        )
        run.publish("README.md", "speed", summary)


if __name__ == "__main__":
    with Run(__doc__, SETS) as run:
        main(run)
