"""From scans in memory to fixes on one core, beside FAISS flat search and scikit-learn."""

from functools import partial

import numpy as np
from common import FOURTEEN, ROOMS, Run, cpu_seconds, fitted, hardware, load
from comparisons import peers
from threadpoolctl import threadpool_limits

PAGE = "docs/benchmarks.md"
SETS = FOURTEEN + ROOMS
SINGLES, ROUNDS, PROBE = 40, 5, 200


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
    for scans, rows, probe, count in modes.values():
        search = min(searches, key=lambda each: cpu_seconds(partial(_each, each, probe), repeats=2))
        work = [partial(_each, ours, scans), partial(_each, search, rows), partial(_each, regressor.predict, rows)]
        yield _microseconds(work, count)


def main(run):
    rows, times_us, gains = [], [], []
    with threadpool_limits(1):
        for name in run.chosen:
            batch, single = _measure(name)
            times_us.append(batch[0])
            gains.append([min(peers_us) / ours_us for ours_us, *peers_us in (batch, single)])
            rows.append([f"`{name}`", len(load(name)[0]), *batch, gains[-1][0], *single, gains[-1][1]])
    typical = np.exp(np.log(gains).mean(axis=0)).tolist()
    rows.append(["Geometric mean", "", "", "", "", typical[0], "", "", "", typical[1]])
    run.write &= run.complete
    beside = ["FAISS", "scikit-learn", "Times the faster peer"]
    run.table(PAGE, "speed", ["Set", "Survey scans", "In a batch (µs)", *beside, "One scan (µs)", *beside], rows)
    run.publish(PAGE, "hardware", f"Measured on: {hardware()}.")
    least, most = np.min(gains, axis=0)[0], np.max(gains, axis=0)[0]
    summary = (
        f"In a batch, one core locates a scan in about **{np.median(times_us):.0f} µs** "
        f"({min(times_us):.0f} to {max(times_us):.0f} µs over {len(gains)} sets).\nThat is typically {typical[0]:.1f} "
        f"times the speed of the faster of FAISS and scikit-learn: from {least:.2f} on a small survey to {most:.0f} "
        "on a large one."
    )
    run.publish("README.md", "speed", summary)


if __name__ == "__main__":
    with Run(__doc__, SETS) as run:
        main(run)
