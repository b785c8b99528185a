"""`wknn` beside scikit-learn with the same settings on `uji`: the same answers, and how much sooner."""

import numpy as np
from common import cpu_seconds, fitted, load
from threadpoolctl import threadpool_limits

from comparisons import PAGE, peers


def compare(run):
    survey, test = load("uji")
    data = peers.matrices(survey, test)
    regressor = peers.scikit_learn(data)
    settings = {"method": "wknn", "k": peers.K, "metric": "euclidean", "fill_dbm": data.fill_dbm, "always": True}
    with threadpool_limits(1):
        ours, theirs = fitted("uji").locate(test, **settings).xy_m, regressor.predict(data.test)
        ours_s = cpu_seconds(lambda: fitted("uji").locate(test, **settings))
        theirs_s = cpu_seconds(lambda: regressor.predict(data.test))
        distances = regressor.kneighbors(data.test, peers.K + 1)[0]
    # Where the last neighbour is as near as the next, either may be taken.
    tied = np.isclose(distances[:, -2], distances[:, -1], rtol=1e-6)
    differing = int((~(np.linalg.norm(ours - theirs, axis=1) < 0.01) & ~tied).sum())
    header = ["Scans", "Tied", "Others over 1 cm apart", "`wknn` (µs)", "scikit-learn (µs)", "Times faster"]
    row = [
        len(test),
        int(tied.sum()),
        differing,
        1e6 * ours_s / len(test),
        1e6 * theirs_s / len(test),
        theirs_s / ours_s,
    ]
    run.table(PAGE, "wknn", header, [row])
    run.expect("`wknn` answers as scikit-learn does, ties aside", differing == 0)
