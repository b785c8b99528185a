"""`auto` as a method. All that it needs was fitted when the tile was built."""

from radiofix.estimators.auto.calibration import apply_calibration
from radiofix.estimators.auto.search import Settings, search
from radiofix.estimators.estimate import REDUCTIONS, Answers
from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.tile import Tile


class Auto:
    reads_survey = False

    def estimate(self, tile: Tile, radio: Radio, queries: Observations, options: Options, neighbours: int) -> Answers:
        tuning = tile.tuning
        settings = Settings(tuning.temperature, tuning.neighbours, tuning.transmitters, REDUCTIONS[options.reduction])
        answers = search(tile.smoothed, tile.survey, queries, settings, neighbours)
        apply_calibration(answers.estimates, tuning.calibration)
        return answers


AUTO = Auto()
