import threading

import pytest
from support import heard, scans_of

from radiofix import InputError, RadioMap
from radiofix.evaluation import simulator
from radiofix.model.scans import Scans
from radiofix.positioning import batches
from radiofix.util.threads import spread


@pytest.fixture(scope="module")
def road():
    world = simulator.town(5000, 40, access_points=300, cells=3, seed=1)
    path = simulator.drive([(0, 20), (5000, 20)])
    survey, test = (simulator.listen(world, path, gnss=False, seed=seed) for seed in (1, 2))
    silent = scans_of([heard(), {}])
    return survey, Scans.concatenate([silent, test, silent])


@pytest.mark.parametrize("options", [{}, {"vote": True}, {"track": True}, {"burst": True}])
def test_threads_change_neither_a_map_nor_its_answers(road, monkeypatch, options):
    monkeypatch.setattr(batches, "_LEAST_READINGS", 2)
    answers = []
    for count in "1", "3":
        monkeypatch.setenv("RADIOFIX_THREADS", count)
        answers.append(list(RadioMap.fit(road[0]).locate(road[1], **options)))
    assert answers[0] == answers[1]


def test_spread_work_runs_at_once_keeps_its_order_and_is_not_spread_again(monkeypatch):
    monkeypatch.setenv("RADIOFIX_THREADS", "2")
    meeting = threading.Barrier(2, timeout=60)

    def work(number):
        meeting.wait()
        return number, set(spread(lambda _: threading.get_ident(), range(3))) == {threading.get_ident()}

    assert list(spread(work, range(6))) == [(number, True) for number in range(6)]


@pytest.mark.parametrize("given", ["0", "many"])
def test_a_bad_number_of_threads_is_named(monkeypatch, given):
    monkeypatch.setenv("RADIOFIX_THREADS", given)
    with pytest.raises(InputError, match="RADIOFIX_THREADS"):
        list(spread(abs, [1]))
