"""Tracks with the device's own motion, and with walls."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radiofix
from radiofix.errors import InputError
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.motion import LEGS, MOTION, ODOMETRY, STEPS, path_of
from radiofix.model.scans import NO_TIME, READING, Frame, Scans, blank_rows
from radiofix.model.structs import MAX_IMU_SAMPLES, Imu
from radiofix.positioning.tracking import follow, step
from radiofix.radiomap.site_map import SiteMap
from radiofix.schemas.walls import Wall

# A walk round a square of 30 m, a metre a second.
SQUARE = np.cumsum(np.repeat([1, 1j, -1, -1j], 30))


def walk(truth, turn=1.0, kind=STEPS, every=1, sd_m=3.0, moves=None, seed=0):
    """Fixes whose errors repeat for several scans, a second apart, and the device's motion in its own frame."""
    rows, paths = blank_rows(len(truth)), np.zeros(len(truth), MOTION)
    rows["trace"], rows["time_us"] = 1, 10**6 * np.arange(len(truth))
    moves = np.diff(truth, prepend=truth[0]) * turn if moves is None else moves
    paths["path"], paths["kind"] = moves[:, None] * np.arange(1, LEGS + 1) / LEGS, kind
    paths["accuracy_m"] = paths["span_s"] = np.nan
    fixes = Fixes.blank(Scans(rows, np.zeros(len(rows) + 1, np.int64), np.empty(0, READING), {}, motion=paths))
    errors = np.random.default_rng(seed).normal(0, sd_m / 2, (len(truth) + 3, 2)) @ [1, 1j]
    heard, points = fixes.rows[::every], (truth + np.convolve(errors, np.ones(4), "valid"))[::every]
    heard["x_m"], heard["y_m"], heard["radius_m"], heard["reason"] = points.real, points.imag, 2.5 * sd_m, Reason.OK
    return fixes


def part(fixes, which):
    return replace(fixes, rows=fixes.rows[which].copy(), queries=fixes.queries[which])


def errors_m(fixes, truth):
    return abs(fixes.xy_m @ [1, 1j] - truth)


def walled(*walls):
    return {0: SiteMap(None, Frame.LOCAL, {}, walls=walls)}


def bouncing(seconds, heading_deg, pitch_deg=0.0, swing_m_s2=3.0):
    """A phone that is carried toward a compass heading, with its top raised."""
    times_s, half_turn, half_pitch = (
        np.arange(25 * seconds) / 25,
        -np.radians(heading_deg) / 2,
        np.radians(pitch_deg) / 2,
    )
    up = np.array([0, np.sin(2 * half_pitch), np.cos(2 * half_pitch)])
    rotation = np.array([np.cos(half_turn), np.sin(half_turn), 0]) * np.sin(half_pitch)
    rotation[2] = np.sin(half_turn) * np.cos(half_pitch)
    bounce = 9.81 + swing_m_s2 * np.sin(2 * np.pi * 1.8 * times_s)
    return Imu(25, (bounce[:, None] * up).tolist(), [rotation.tolist()] * len(times_s))


@pytest.mark.parametrize(("heading_deg", "pitch_deg"), [(0, 0), (90, 30), (-135, 90)])
def test_steps_go_where_the_phone_points_however_it_is_tilted(heading_deg, pitch_deg):
    end = complex(path_of(None, bouncing(10, heading_deg, pitch_deg))["path"][-1])
    assert end == pytest.approx(10 * 1j * np.exp(-1j * np.radians(heading_deg)), abs=0.6)


def test_a_phone_at_rest_in_a_lift_or_shaken_goes_nowhere():
    lift = Imu(25, [[0, 0, 9.81 + min(at / 25, 1)] for at in range(100)], [[0, 0, 0]] * 100)
    assert not path_of(None, lift)["path"].any()
    shaken = path_of(None, bouncing(4, 0, swing_m_s2=40))
    assert abs(shaken["path"][-1]) < 1 < shaken["accuracy_m"]


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        ({"imu": {"rate_hz": 25, "acceleration_m_s2": [[0, 0, 9]] * (MAX_IMU_SAMPLES + 1)}}, "at most 12,?000"),
        ({"imu": {"rate_hz": 0}}, "rate_hz"),
        ({"imu": {"rate_hz": 25, "acceleration_m_s2": [[0, 0, 1e300]] * 2}}, "finite samples"),
        ({"imu": {"rate_hz": 25, "acceleration_m_s2": [[0, 9]]}}, "3 items"),
        ({"motion": {"dx_m": 1}}, "dy_m"),
    ],
)
def test_bad_motion_is_refused_by_name(scan, message):
    radio_map = radiofix.RadioMap(SiteMap(None, Frame.NONE, {}))
    with pytest.raises(InputError, match=message):
        radio_map.locate(scan)


# Steps are expected to point north, so another turn takes longer to learn from them than from odometry.
@pytest.mark.parametrize(
    ("turn", "kind", "share"),
    [(1, STEPS, 0.7), (0.85j, STEPS, 0.9), (-1.1, ODOMETRY, 0.7), (np.exp(0.4j), ODOMETRY, 0.7)],
)
def test_the_scale_and_turn_of_a_devices_frame_are_learnt(turn, kind, share):
    single = walk(SQUARE, turn, kind)
    answers = single, follow(single, {}), follow(single, {}, smooth=True)
    alone, tracked, smoothed = (errors_m(each, SQUARE)[30:] for each in answers)
    assert smoothed.mean() < tracked.mean() < share * alone.mean()
    assert (tracked <= answers[1].radius_m[30:]).mean() > 0.9


@pytest.mark.parametrize("span_s", [1, 8])
def test_scans_with_no_time_are_as_far_apart_as_their_samples_say(span_s):
    def tracked(times_us):
        single = walk(SQUARE[::span_s])
        rows, paths = single.queries.rows.copy(), single.queries.motion.copy()
        rows["time_us"], paths["span_s"] = times_us, span_s
        return follow(replace(single, queries=replace(single.queries, rows=rows, motion=paths)), {}).xy_m

    assert tracked(NO_TIME) == pytest.approx(tracked(10**6 * np.arange(0, len(SQUARE), span_s)))


def test_motion_does_not_repeat_a_fix_that_has_no_coordinates():
    single = walk(SQUARE, every=30)
    for field in "x_m", "y_m", "radius_m":
        single.rows[field] = np.nan
    assert (follow(single, {}).ok == single.ok).all()


def test_between_scans_motion_gives_a_position_whose_radius_grows():
    single = walk(SQUARE, every=30)
    found = follow(single, {})
    assert found.labels("source")[1:30] == ["motion"] * 29
    assert (np.diff(found.radius_m[30:60]) > 0).all()
    held = np.repeat(single.xy_m[::30] @ [1, 1j], 30)
    assert errors_m(found, SQUARE).mean() < 0.4 * abs(held - SQUARE).mean()
    assert not follow(part(single, slice(1, 30)), {}).ok.any()  # with no fix to count from


def test_one_scan_at_a_time_gives_what_a_batch_gives_in_a_small_state():
    single, state = walk(SQUARE[:40], every=7), None
    for at, expected in enumerate(follow(single, {})):
        (fix,), state = step(part(single, [at]), state, {})
        assert fix == expected
    assert len(state) < 6000


def test_a_scan_that_motion_has_overtaken_still_corrects_the_track():
    truth = np.arange(40.0) + 0j
    single, state = walk(truth, sd_m=1.0), None
    single.rows["y_m"][0] += 3
    moves = replace(single, rows=Fixes.blank(single.queries).rows)
    scans = without_motion(single)
    for at in range(40):
        (fix,), state = step(part(moves if at else single, [at]), state, {})
        if at % 4 == 3:
            state = step(part(scans, [at - 2]), state, {})[1]
    assert abs(complex(fix.position.x_m, fix.position.y_m) - truth[-1]) < 1.5


def without_motion(fixes):
    return replace(fixes, queries=replace(fixes.queries, motion=np.empty(0, MOTION)))


@pytest.mark.parametrize("kind", [STEPS, ODOMETRY])
@pytest.mark.parametrize("turn", [1j, -1, np.exp(0.8j), 0, 2])
def test_five_scans_after_its_motion_goes_wrong_a_track_is_no_worse_than_its_fixes(turn, kind):
    truth, means_m = np.arange(80) * 2.5 + 0j, []
    for seed in range(20):
        single = walk(truth, kind=kind, moves=np.where(np.arange(80) < 60, 2.5, 2.5 * turn), seed=seed)
        means_m.append([errors_m(each, truth)[65:].mean() for each in (follow(single, {}), single)])
    tracked_m, alone_m = np.mean(means_m, axis=0)
    assert tracked_m < 1.01 * alone_m  # with nothing to go by, it is as good as they are


def test_a_track_whose_first_fixes_are_far_off_finds_its_way():
    single = walk(SQUARE)
    single.rows["x_m"][:4] += 25
    assert errors_m(follow(single, {}), SQUARE)[9:30].mean() < errors_m(single, SQUARE)[9:30].mean()


def test_a_device_that_stops_sending_motion_is_tracked_as_one_that_never_did():
    single = walk(SQUARE)
    paths = single.queries.motion.copy()
    paths[20:] = np.zeros((), MOTION)
    silent = replace(single, queries=replace(single.queries, motion=paths))
    (found, state), (plain, plain_state) = step(silent, None, {}), step(without_motion(single), None, {})
    assert list(found)[30:] == list(plain)[30:]
    assert len(state) == len(plain_state) < 2500


@pytest.mark.parametrize("kind", [STEPS, ODOMETRY])
def test_a_device_keeps_its_turn_while_it_stands(kind):
    truth = np.concatenate([SQUARE, np.full(60, SQUARE[-1]), SQUARE[:30]])
    single = walk(truth, 1j, kind)
    single.rows["reason"][180:] = Reason.NOT_SCANNED
    assert errors_m(follow(single, {}), truth)[-1] < 8


def test_a_track_keeps_to_a_corridor_and_to_its_side_of_a_wall():
    truth = np.arange(60.0) + 0j
    single = walk(truth)
    corridor = walled(Wall("walkable", [[-5, -1], [70, -1], [70, 1], [-5, 1]]))
    for smooth in False, True:
        assert abs(follow(single, corridor, smooth=smooth).xy_m[1:, 1]).max() < 1.3
    single.rows["y_m"] = np.where(np.arange(60) < 30, -2, 2)
    free, kept = (follow(single, each).xy_m[:, 1] for each in ({}, walled(Wall("line", [[-9, 0.5], [70, 0.5]]))))
    assert free[45] > 0.5 > kept[:46].max()


@pytest.mark.parametrize("moving", [True, False])
@pytest.mark.parametrize(
    "wall", [Wall("line", [[30, -50], [30, 50]]), Wall("obstacle", [[30, -50], [36, -50], [36, 50], [30, 50]])]
)
def test_a_track_gets_past_a_wall_that_is_not_there(wall, moving):
    truth = np.arange(60) * 1.5 + 0j
    single = walk(truth, kind=STEPS * moving)
    found = follow(single, walled(wall))
    if moving:
        assert errors_m(found, truth)[29:].mean() < errors_m(single, truth)[29:].mean()
    else:
        assert list(found)[29:] == list(follow(single, {}))[29:]


def test_without_motion_a_stray_fix_does_not_take_a_track_through_a_wall():
    single = walk(np.arange(60.0) - 1j, kind=0, sd_m=2.0)
    single.rows["y_m"] = np.where(np.arange(60) % 10 == 9, 2.0, -1.0)
    sites = {}, walled(Wall("line", [[-9, 0], [70, 0]]))
    free, kept = (follow(single, each).xy_m[:, 1] for each in sites)
    assert free.max() > 0 > kept.max()


@given(
    st.lists(
        st.tuples(
            st.complex_numbers(max_magnitude=1e6), st.sampled_from([0, 3, 1e5]), st.sampled_from([0, 1, 30, 3000]),
            st.booleans(), st.integers(0, 2), st.complex_numbers(max_magnitude=1e4), st.sampled_from([np.nan, 0, 1e4]),
        ),
        min_size=1, max_size=20,
    )
)  # fmt: skip
def test_any_motion_gives_finite_answers_and_the_same_in_steps(drawn):
    points, radii_m, intervals_s, heard, kinds, moves, accuracies_m = map(np.array, zip(*drawn, strict=True))
    single, sites = walk(points, moves=moves * (kinds > 0), kind=kinds), walled(Wall("line", [[1, -9], [1, 9]]))
    rows, paths = single.queries.rows.copy(), single.queries.motion.copy()
    rows["time_us"], paths["accuracy_m"] = 10**6 * intervals_s.cumsum(), accuracies_m
    single, state = replace(single, queries=replace(single.queries, rows=rows, motion=paths)), None
    single.rows["radius_m"], single.rows["reason"] = radii_m, np.where(heard, Reason.OK, Reason.NOT_SCANNED)
    tracked = follow(single, sites)
    for found in tracked, follow(single, sites, smooth=True):
        assert np.isfinite([*found.xy_m.T, found.radius_m]).all()
    for at, expected in enumerate(tracked):
        (fix,), state = step(part(single, [at]), state, sites)
        assert fix == expected
