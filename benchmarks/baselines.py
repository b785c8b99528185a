"""Measures the quoted baselines again, from the scans."""

from common import DATA, Run, baselines, load, markdown

from radiofix.evaluation.baselines import baselines_of

TOLERANCE = 0.02
SETS = sorted(path.parent.name for path in DATA.glob("*/test.jsonl.gz"))


def main(run):
    rows = []
    for name in run.chosen:
        quoted, found = baselines()[name], baselines_of(*load(name))
        run.expect(f"{name}: WKNN is as quoted", abs(found.wknn_m / quoted["wknn_m"] - 1) <= TOLERANCE)
        # A published figure cannot be measured again. It only has to be no worse than those that can.
        excess = found.best_m / quoted["best_m"] - 1
        as_quoted = excess >= -TOLERANCE and (excess <= TOLERANCE or "published" in quoted["best_method"])
        run.expect(f"{name}: the best is as quoted", as_quoted)
        rows.append([f"`{name}`", found.wknn_m, found.knn_m, found.extra_trees_m, f"{excess:+.1%}"])
    run.expect("there are measurement sets", rows)
    header = ["Set", "WKNN (m)", "Best kNN (m)", "Extra trees (m)", "Best, against the quoted best"]
    print(markdown(header, rows))


if __name__ == "__main__":
    with Run(__doc__, SETS) as run:
        main(run)
