"""Liang et al., section 5.3: five methods on bursts, each tuned by cross-validation on the survey."""

from common import fitted, scans

from comparisons import PAGE

PAPER_M = {"knn": 2.48, "wknn": 2.25, "kernel": 2.05, "mao": 1.95, "bhattacharyya": 1.83}
SETS = ("hcxy", "library", "uminho")


def compare(run):
    means_m = {}
    for name in SETS:
        for method in (*PAPER_M, "auto"):
            # The paper's KNN and WKNN are Euclidean; left free, the metric would be tuned as well.
            metric = "euclidean" if method in ("knn", "wknn") else None
            metrics = fitted(name).evaluate(scans(name, "test"), method=method, metric=metric, burst=True, always=True)
            means_m[method, name] = metrics.mean_m
    rows = [[f"`{each}`", PAPER_M.get(each), *(means_m[each, name] for name in SETS)] for each in (*PAPER_M, "auto")]
    run.table(PAGE, "methods", ["Method", "Paper", *(f"`{name}`" for name in SETS)], rows)
