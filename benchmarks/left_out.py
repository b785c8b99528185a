"""The accuracy of `auto` on each set, with the constants of its noise model chosen without that set.

Settings are drawn at random from wide ranges and scored on every set. A quadratic through the scores of the other sets
gives the constants for one, whose map is then built and tuned anew. Those that ship are an earlier choice of all sets,
rounded. The form of the model, and these ranges, were settled with all sets in view.
"""

from functools import cache
from statistics import geometric_mean

import numpy as np
import trials
from common import FOURTEEN, ROOMS, Run, baselines, load

from radiofix import Scans
from radiofix.estimators.auto.parameters import tune
from radiofix.estimators.auto.search import Settings, search
from radiofix.model.ids import Radio
from radiofix.radiomap.noise import USUAL_NOISE, NoiseModel, noise_of
from radiofix.radiomap.smoother import smooth
from radiofix.radiomap.survey import survey_of

PAGE = "docs/accuracy.md"
RANGES = {
    "sigma_db": (2.0, 7.0),
    "knee": (0.8, 4.0),
    "surprise": (4.0, 14.0),
    "surprise_per_db": (0.03, 0.3),
    "weight_per_db": (0.003, 0.03),
    "margin_db": (4.0, 24.0),
    "fade_db": (2.5, 15.0),
    "same_device": (0.25, 0.9),
    "offset_scale_db": (4.0, 20.0),
    "temperature": (0.6, 2.4),
}
DRAWS = 150
READINGS = 8000  # in the test scans of one set that score a draw
# The scans as they are, from a device that reads 12 dB off, with moved transmitters, and cut to their strongest four.
WEIGHTS = (0.7, 0.1, 0.15, 0.05)


def noise_at(point):
    """Each coordinate runs from -1 to 1 through its constant's range, by ratio."""
    lows, highs = np.array([RANGES[name] for name in NoiseModel._fields]).T
    return NoiseModel(*(lows * (highs / lows) ** ((point + 1) / 2)).tolist())


@cache
def surveyed(name):
    survey = load(name)[0]
    [radio] = [each for each in Radio if (survey.rows["scanned"] & each.bit).any()]
    return survey_of(survey, radio), radio


def error_m(smoothed, survey, tuning, queries, truth_m):
    found = search(smoothed, survey, queries, Settings(tuning.temperature, tuning.neighbours, tuning.transmitters))
    return float(np.hypot(found.estimates["x_m"] - truth_m[:, 0], found.estimates["y_m"] - truth_m[:, 1]).mean())


def tuned(survey, usual):
    noise = noise_of(survey, usual)
    tuning = tune(survey, noise)
    return smooth(survey, tuning.width_m, noise), tuning


def scores_of(name, points):
    """The map is tuned once, for the middle of the ranges."""
    (survey, test), (pooled, radio), middle = load(name), surveyed(name), noise_at(np.zeros(len(RANGES)))
    test = trials.sample(test, min(READINGS * len(test) // len(test.readings) + 100, 500))
    parts = [test[np.arange(at, len(test), 2)] for at in range(2)]
    harder = [[trials.shifted(parts[0], 12), trials.shifted(parts[1], -12)]]
    harder += [[trials.moved(part, survey, seed) for seed, part in enumerate(parts)], [trials.strongest(parts[0], 4)]]
    cases = [trials.asked(pooled, radio, Scans.concatenate(each)) for each in ([test], *harder)]
    (smoothed, tuning), scores = tuned(pooled, middle), []
    for noise in map(noise_at, points):
        noise = noise._replace(sigma_db=noise.sigma_db * smoothed.noise.sigma_db / middle.sigma_db)
        scores.append(
            np.log([error_m(smoothed._replace(noise=noise), pooled, tuning, *case) for case in cases]) @ WEIGHTS
        )
    return scores


def choice(points, scores):
    """The middle of the best hundredth of many more settings, as a quadratic through the scores rates them."""

    def terms(of):
        padded = np.column_stack([np.ones(len(of)), of])
        rows, columns = np.triu_indices(padded.shape[1])
        return padded[:, rows] * padded[:, columns]

    candidates = np.random.default_rng(1).uniform(-1, 1, (20_000, points.shape[1]))
    rated = terms(candidates) @ np.linalg.lstsq(terms(points), scores, rcond=None)[0]
    return noise_at(candidates[np.argsort(rated)[:200]].mean(axis=0))


def main(run):
    points = np.random.default_rng(0).uniform(-1, 1, (DRAWS, len(RANGES)))
    scores = {name: scores_of(name, points) for name in (*FOURTEEN, *ROOMS)}
    ratios, chosen = {}, []
    for name in scores:
        chosen.append(choice(points, np.mean([each for other, each in scores.items() if other != name], axis=0)))
        survey, radio = surveyed(name)
        smoothed, tuning = tuned(survey, chosen[-1])
        test = trials.asked(survey, radio, load(name)[1])
        ratios[name] = error_m(smoothed, survey, tuning, *test) / baselines()[name]["best_m"]
    typical = geometric_mean(ratios[name] for name in FOURTEEN)
    table = [[f"`{name}`", f"{ratio:.3f}"] for name, ratio in ratios.items()]
    table.insert(len(FOURTEEN), ["Geometric mean of the fourteen above", f"{typical:.3f}"])
    run.table(PAGE, "left-out", ["Set", "Mean error / best baseline's"], table)

    overall = choice(points, np.mean(list(scores.values()), axis=0))
    columns = USUAL_NOISE, overall, np.min(chosen, axis=0), np.max(chosen, axis=0)
    table = [[f"`{name}`", *(f"{each:.3g}" for each in row)] for name, *row in zip(RANGES, *columns, strict=True)]
    run.table(PAGE, "constants", ["Constant", "Ships", "Chosen by all sets", "Lowest without one", "Highest"], table)
    lowest, *_, highest = sorted(ratios[name] for name in FOURTEEN)
    summary = (
        "On fourteen public measurement sets, each left out while the constants were chosen, the mean error is\n"
        f"typically **{typical:.2f}** of the best baseline's for that set, and "
        f"ranges from {lowest:.2f} to {highest:.2f}."
    )
    run.publish("README.md", "accuracy-ratio", summary)


if __name__ == "__main__":
    with Run(__doc__) as run:
        main(run)
