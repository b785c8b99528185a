"""The default estimator on every measurement set, beside the baselines."""

from statistics import geometric_mean

from common import ELEVEN, SETS, Run, baselines, fitted, percent, scans

PAGE = "docs/accuracy.md"


def main(run):
    errors, radii, means_m = [], [], {}
    for name in run.chosen:
        test, baseline = scans(name, "test"), baselines()[name]
        always, default = fitted(name).evaluate(test, always=True), fitted(name).evaluate(test)
        means_m[name] = mean_m = always.mean_m
        floors = len(set(scans(name, "survey").rows["floor"].tolist())) > 1
        hits = [percent(each) if floors else None for each in (always.floor_hit, baseline["best_floor_hit"])]
        errors.append([f"`{name}`", mean_m, baseline["wknn_m"], baseline["best_m"], mean_m / baseline["best_m"], *hits])
        spread = always.median_radius_m / mean_m
        refused = percent(default.refusals / default.scans)
        radii.append([f"`{name}`", always.r95_m, percent(always.radius_coverage), spread, refused, always.refusals])

    # A part of the sets is shown, but never replaces the docs' table of all.
    run.write &= run.complete
    header = ["Set", "Mean (m)", "WKNN (m)", "Best (m)", "Mean / best", "Right floor", "Best right floor"]
    run.table(PAGE, "accuracy", header, errors)
    header = ["Set", "R95 (m)", "Within radius", "Median radius / mean", "Refused by default", "No fix with `--always`"]
    run.table(PAGE, "radius", header, radii)
    if set(ELEVEN) <= set(means_m):
        best, wknn = (
            geometric_mean(means_m[name] / baselines()[name][key] for name in ELEVEN) for key in ("best_m", "wknn_m")
        )
        summary = (
            f"Over eleven public measurement sets, the mean error with no tuning by hand is **{best:.3f}** of\n"
            f"the best baseline's for each set, and **{wknn:.2f}** of the usual scikit-learn WKNN's (geometric means)."
        )
        for page in (PAGE, "README.md"):
            run.publish(page, "accuracy-ratio", summary)


if __name__ == "__main__":
    with Run(__doc__, SETS) as run:
        main(run)
