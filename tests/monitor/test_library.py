import pickle

from support.changed_office import WORLD, first_survey, moved, traffic

import radiofix


def test_observing_makes_a_new_map_and_leaves_the_old():
    surveyed, scans, test = radiofix.RadioMap.fit(first_survey()), traffic(moved(3), 400), traffic(moved(3), seed=9)
    stale_m = surveyed.evaluate(test).mean_m
    early = surveyed.observed(scans[:2])
    later = early.observed(scans[2:])
    assert [(each.id, each.change) for each in later.changes] == [(WORLD.id_of(3), "moved"), (WORLD.id_of(3), "learnt")]
    assert pickle.loads(pickle.dumps(later)).evaluate(test).mean_m < 0.95 * stale_m
    assert (early.changes, early.evaluate(test).mean_m) == ((), stale_m)
