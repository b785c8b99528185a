import msgspec
import numpy as np
import pytest

from radiofix.model.ids import Radio
from radiofix.monitor.health import SiteHealth
from radiofix.monitor.status import Status, corrections_of
from radiofix.monitor.version1 import health_from, status_from
from radiofix.radiomap.squares import SQUARE

KEY, OTHER = Radio.WIFI.first_key + 1, Radio.WIFI.first_key + 2
# Name, east, north, building, floor, room, scans, rate, level, and what only the old test used.
CELLS = np.array(
    [(7, 3.0, 4.0, 0, 9, 0, 4, 0.5, -61, 1, -70, 2, 0)] * 2, "<i8,<f8,<f8,<i8,<i8,<i8" + ",<f4" * 6 + ",<i8"
)


def upgraded(**old):
    data = msgspec.msgpack.encode(status_from({"key": KEY, **old}))
    return msgspec.msgpack.decode(data, type=Status, dec_hook=lambda _, data: np.frombuffer(data, SQUARE))


def test_a_learnt_pattern_stays_in_use():
    status = upgraded(pattern=CELLS.tobytes(), learnt=CELLS.tobytes(), now=CELLS[:1].tobytes(), moves=2, name="east")
    (pattern,) = corrections_of([status])[Radio.WIFI].patterns.values()
    assert pattern[["east", "north", "floor", "rate", "rssi_dbm"]].tolist() == [(3, 4, 9, 0.5, -61)] * 2
    assert (status.moves, status.name, len(status.now), len(status.squares)) == (2, "east", 1, 2)


@pytest.mark.parametrize(("predecessor", "heirs"), [(OTHER, {KEY: OTHER}), (KEY, {})])
def test_an_inherited_pattern_keeps_its_offset(predecessor, heirs):
    status = upgraded(pattern=CELLS.tobytes(), predecessor=predecessor, offset_db=2.0, louder_db=5.0)
    corrections = corrections_of([status])[Radio.WIFI]
    assert (corrections.predecessors, corrections.offsets_db, corrections.patterns) == (heirs, {KEY: 7.0}, {})


def test_open_evidence_and_the_lists_carry_over():
    status = upgraded(state="suspect", evidence=CELLS.tobytes(), score=3.5, accusers={4: 3.0})
    assert (status.state, status.evidence) == ("suspect", 3.5)
    health = msgspec.convert(health_from({"deny": ["Guest*"], "user": 3, "shared_us": 10**15}), SiteHealth)
    assert (health.deny, health.senders.shared) == (("Guest*",), True)
