import numpy as np
import pytest
from support import METHODS, at, heard, scans_of

from radiofix import RadioMap
from radiofix.model.ids import Radio
from radiofix.radiomap.survey import survey_of
from radiofix.radiomap.transmitters import likeness


@pytest.mark.parametrize("method", METHODS)
def test_a_router_from_elsewhere_does_not_make_up_the_number(method):
    west = [at(x, 0, home=-40 - 3 * x, next_door=-75 + 7 * (x % 5)) for x in range(10)]
    east = [at(300 + x, 0, cafe=-45 - 3 * x, shop=-75 + 7 * (x % 4)) for x in range(10)]
    radio_map, options = RadioMap.fit(west + east), {"method": method, "min_routers": 2, "always": True}
    assert radio_map.locate(heard(home=-50, next_door=-60), **options)[0].position.x_m < 20
    (fix,) = radio_map.explain(heard(home=-45, cafe=-95), **options)
    assert (fix.status, fix.reason, fix.ignored) == ("no_fix", "too_few_transmitters", ())
    assert not any(module.nearest or module.fix.position for module in fix.explanation.modules)


SECOND_ADDRESSES = {
    "a carry": lambda mac, rng: mac + 1,
    "sixteen on": lambda mac, rng: mac + 16,
    "first and fourth octet": lambda mac, rng: mac ^ 0x06_00_00_10_00_00,
    "nothing in common": lambda mac, rng: int(rng.integers(2**46)) & ~(1 << 40),
}


def boxes_of(second, count, rng):
    firsts = [int(rng.integers(2**38)) << 8 & ~(1 << 40) | 0x2F for _ in range(count)]
    return [[each.to_bytes(6).hex(":") for each in (mac, second(mac, rng))] for mac in firsts]


def dual_band(boxes, x_m, rng):
    """Simulated: a box every 20 m, 15 m off the street. The second band is weaker, and a tenth of readings is lost."""
    levels = {
        mac: round(-38 - 7 * band - 27 * np.log10(np.hypot(x_m - 20 * number, 15)) + rng.normal(0, 3))
        for number, box in enumerate(boxes)
        for band, mac in enumerate(box)
    }
    return {mac: level for mac, level in levels.items() if level > -90 and rng.random() > 0.1}


def located(radio_map, scans):
    return radio_map.locate(scans_of(scans), min_routers=2, always=True).ok


@pytest.mark.parametrize("kind", SECOND_ADDRESSES)
def test_two_addresses_of_one_box_are_one_router(kind):
    boxes = boxes_of(SECOND_ADDRESSES[kind], 20, rng := np.random.default_rng(0))
    radio_map = RadioMap.fit([at(x, 0, **dual_band(boxes, x, rng)) for _ in range(3) for x in range(-90, 480, 10)])
    assert not located(radio_map, [heard(**{low: -70, high: -77}) for low, high in boxes]).any()
    assert located(radio_map, [heard(**dual_band(boxes, x, rng)) for x in range(0, 400, 10)]).all()


@pytest.mark.parametrize("scans", [1, 30])
def test_where_the_survey_stood_still_addresses_decide(scans):
    rng = np.random.default_rng(0)
    (low, high), (neighbour, _) = boxes_of(SECOND_ADDRESSES["first and fourth octet"], 2, rng)
    levels = {low: -50, high: -60, neighbour: -70}
    survey = [at(0, 0, **{mac: level + rng.normal(0, 3) for mac, level in levels.items()}) for _ in range(scans)]
    queries = [heard(**{low: -50, high: -60}), heard(**levels)]
    assert located(RadioMap.fit(survey), queries).tolist() == [False, True]


def test_likeness_is_the_higher_of_two_plain_correlations():
    table = (rng := np.random.default_rng(0)).integers(-90, -40, (40, 2)) * (rng.random((40, 2)) > 0.3)
    table = table[table.any(axis=1)]
    scans = [
        at(0, 0, **{name: level for name, level in zip("ab", row.tolist(), strict=True) if level}) for row in table
    ]
    heights = np.where(table, table - table.min() + 1, 0)
    plain = max(np.corrcoef(each.T)[0, 1] for each in (heights, heights[table.all(axis=1)]))
    levels = likeness.Levels.of(survey_of(scans_of(scans), Radio.WIFI))
    assert likeness._likeness(*levels[1:4], 0, 1, False) == pytest.approx(plain)
