import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_in_process

import radiofix
from radiofix.errors import InputError
from radiofix.evaluation import simulator
from radiofix.formats.export.writer import write_scans
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.frames import Plane
from radiofix.model.ids import Radio, text_key
from radiofix.model.scans import NO_TIME, READING, Scans, blank_rows
from radiofix.positioning.tracking import StateError, follow, kalman, resume, step

BOTH_WAYS = pytest.mark.parametrize("smooth", [False, True])


def fixes_at(points, radius_m=6.0, times_s=None, trace=1, **labels):
    """Single-scan fixes at complex points, by default a second apart."""
    rows = blank_rows(len(points))
    rows["trace"] = trace
    rows["time_us"] = 1e6 * (np.arange(len(rows)) if times_s is None else np.asarray(times_s))
    fixes = Fixes.blank(Scans(rows, np.zeros(len(rows) + 1, np.int64), np.empty(0, READING), {}))
    fixes.rows["x_m"], fixes.rows["y_m"] = np.real(points), np.imag(points)
    fixes.rows["reason"], fixes.rows["radius_m"] = Reason.OK, radius_m
    for field, names in labels.items():
        fixes.rows[field] = [text_key(name) for name in names]
        fixes.texts.update({text_key(name): name for name in names})
    return fixes


def part(fixes, which, texts=None):
    return Fixes(
        fixes.rows[which].copy(), fixes.queries[which], fixes.verdicts, fixes.texts if texts is None else texts
    )


def points_of(fixes):
    return fixes.xy_m @ [1, 1j]


def noisy(truth, sd_m=2.0, seed=0):
    return truth + np.random.default_rng(seed).normal(0, sd_m, (len(truth), 2)) @ [1, 1j]


@pytest.mark.parametrize("speed_m_s", [0, 0.4, 1.4, 14, 35])
@pytest.mark.parametrize("timed", [True, False])
def test_people_and_vehicles_need_no_settings(speed_m_s, timed):
    truth = 60 * speed_m_s * np.exp(1j * np.arange(600) / 60)
    single = fixes_at(noisy(truth, 4), 4 * kalman.SIGMAS_95, None if timed else np.full(600, NO_TIME / 1e6))
    answers = single, follow(single, {}), follow(single, {}, smooth=True)
    errors_m = [abs(points_of(each) - truth) for each in answers]
    assert errors_m[2].mean() < errors_m[1].mean() < 0.95 * errors_m[0].mean()
    assert all((error_m <= each.radius_m).mean() > 0.93 for error_m, each in zip(errors_m, answers, strict=True))


@pytest.mark.parametrize(("speed_m_s", "radius_m", "interval_s"), [(1.2, 15, 2), (3, 300, 3), (8, 400, 15)])
def test_fixes_that_repeat_their_errors_are_not_made_worse(speed_m_s, radius_m, interval_s):
    times_s, errors_m = interval_s * np.arange(30), []
    for seed in range(40):
        truth = speed_m_s * times_s * np.exp(1j * seed)
        drift = noisy(np.zeros(30), radius_m / 100, seed).cumsum()
        single = fixes_at(truth + drift + noisy(np.zeros(1), radius_m / 4, seed + 40), radius_m, times_s)
        errors_m.append([abs(points_of(each) - truth).mean() for each in (single, follow(single, {}))])
    single_m, tracked_m = np.mean(errors_m, axis=0)
    assert tracked_m < 1.02 * single_m


@BOTH_WAYS
def test_an_error_that_never_changes_does_not_shrink_the_radius(smooth):
    assert follow(fixes_at(np.zeros(500)), {}, smooth=smooth).radius_m[-1] > 0.98 * 6


def test_a_still_device_is_not_drawn_to_the_likeliest_node():
    points = noisy(np.zeros(300), 1.5)
    single = fixes_at(points)
    single.rows["node_offsets"][:, :2], single.rows["node_shares"][:, :2] = [-2, 3], [0.6, 0.4]
    assert abs(points_of(follow(single, {}))[100:].mean()) < 0.3


@BOTH_WAYS
def test_one_wild_fix_is_passed_over(smooth):
    points = noisy(np.zeros(60), 1)
    points[30] = 80
    assert abs(points_of(follow(fixes_at(points), {}, smooth=smooth))[20:]).max() < 3


@BOTH_WAYS
def test_a_jump_is_followed_by_its_second_fix_and_the_radius_holds_meanwhile(smooth):
    truth = np.repeat([0j, 500], 30)
    found = follow(fixes_at(noisy(truth, 1)), {}, smooth=smooth)
    errors_m = abs(points_of(found) - truth)
    assert np.flatnonzero(errors_m > 4).tolist() == ([] if smooth else [30])
    assert (errors_m <= found.radius_m).all()


@pytest.mark.parametrize("gap_s", [120, 10**6, -(10**6)])
def test_after_a_gap_or_a_clock_change_the_new_fix_counts(gap_s):
    _, state = step(fixes_at(noisy(np.zeros(30))), None, {})
    found, _ = step(fixes_at([60j], times_s=[30 + gap_s]), state, {})
    assert abs(points_of(found)[0] - 60j) < 1


def test_a_late_scan_and_a_refused_one_leave_the_track_alone():
    _, state = step(fixes_at(noisy(np.zeros(30))), None, {})
    late, refused = fixes_at([5j], times_s=[20]), fixes_at([5j], times_s=[31])
    refused.rows["reason"] = Reason.UNKNOWN_TRANSMITTERS
    for fixes in late, refused:
        found, after = step(fixes, state, {})
        assert (list(found), after) == (list(fixes), state)


@pytest.mark.parametrize("origin", [(49.2, 18.75), (-17.0, 179.9999), (78.0, -15.0)])
def test_the_globe_gives_what_a_plane_gives(origin):
    flat, plane = fixes_at(noisy(np.arange(-20, 20) * (1 + 0.5j))), Plane.tangent_at(*origin)
    round_ = part(flat, slice(None))
    round_.rows["lat"], round_.rows["lon"] = plane.to_wgs84(*flat.xy_m.T)
    round_.rows["x_m"] = round_.rows["y_m"] = np.nan
    found = np.column_stack(plane.to_local(*follow(round_, {}).lat_lon.T))
    np.testing.assert_allclose(found, follow(flat, {}).xy_m, atol=0.01)


def test_handover_to_a_coarse_source_and_back_neither_jumps_nor_lags():
    truth, coarse = 10.0 * np.arange(60) + 0j, (np.arange(60) >= 30) & (np.arange(60) < 36)
    found = follow(fixes_at(noisy(truth, 1) + 120j * coarse, np.where(coarse, 300, 6)), {})
    errors_m = abs(points_of(found) - truth)
    assert np.diff(errors_m).max() < 15
    assert errors_m[coarse].max() < 60
    assert errors_m[36:].max() < 4
    assert (errors_m <= found.radius_m).all()


def test_unrelated_local_sites_do_not_mix():
    single = fixes_at([0, 0, 0, 3j], site="aaab", floor="1112")
    assert follow(single, {})[3] == single[3]


@pytest.mark.parametrize("field", ["floor", "place"])
def test_a_stray_label_is_passed_over_and_a_change_is_followed(field):
    labels = "a" * 40 + "b" + "a" * 20 + "c" * 20
    single = fixes_at(np.full(len(labels), np.nan), np.nan, **{field: labels})
    tracked = "".join(follow(single, {}).labels(field))
    assert (tracked[:61], tracked[63:]) == ("a" * 61, "c" * 18)
    assert "".join(follow(single, {}, smooth=True).labels(field)) == "a" * 61 + "c" * 20


@pytest.mark.parametrize("rival_share", [0.1, 0.3, 0.5])
def test_a_device_on_the_border_of_two_rooms_settles(rival_share):
    rooms = np.random.default_rng(0).choice(["hall", "den"], 1000, p=[1 - rival_share, rival_share])
    single = fixes_at(np.full(1000, np.nan), np.nan, place=rooms.tolist())
    single.rows["place_probability"] = 0.7
    found = follow(single, {})
    assert np.count_nonzero(np.diff(found.rows["place"][30:])) <= 2
    held = found.rows["place"] != single.rows["place"]
    assert found.rows["place_probability"][held][-1] == pytest.approx(1 - rival_share, abs=0.1)


@pytest.mark.parametrize("rooms", ["abaacaabbaaaba", "aabbacbaaaabab", "aaaaaaaaaabaaa"])
def test_unsure_scans_do_not_move_a_still_device_from_its_first_scan_on(rooms):
    single = fixes_at(np.full(4 * len(rooms), np.nan), np.nan, place=4 * rooms)
    single.rows["place_probability"] = 0.45
    assert set(follow(single, {}).labels("place")) == {"a"}


def test_unsure_scans_still_show_a_move_within_a_few():
    single = fixes_at(np.full(60, np.nan), np.nan, place="a" * 40 + "b" * 20)
    single.rows["place_probability"] = 0.55
    assert "".join(follow(single, {}).labels("place"))[44:] == "b" * 16


def test_a_track_carries_its_devices_offset_in_a_batch_and_from_call_to_call(simulated_office):
    world, radio_map = simulated_office.world, simulated_office.map
    walk = simulator.listen(world, simulator.walks(world.area, 1, turns=8), seed=1)
    walk = walk.keeping(walk.readings["key"] < Radio.WIFI.end_key)
    (readings := walk.readings.copy())["rssi_dbm"] -= 12
    deaf = replace(walk, readings=readings)
    tracked, state = radio_map.locate(deaf, track=True), None
    assert np.median(radio_map.locate(deaf).rows["offset_db"]) < -6
    assert abs(np.median(tracked.rows["offset_db"])) < 3  # what is left of it
    for at in range(len(deaf)):
        stepped, state = radio_map.track(deaf[at], state)
        assert stepped[0] == tracked[at]


def test_the_state_carries_the_name_of_a_floor_that_the_next_fix_lacks():
    _, state = step(fixes_at(np.zeros(20), floor=["B1"] * 20), None, {})
    assert step(fixes_at([0], times_s=[20], floor=["G"]), state, {})[0][0].position.floor == "B1"


@given(
    st.lists(
        st.tuples(
            st.complex_numbers(max_magnitude=1e7), st.floats(0, 1e5), st.sampled_from([0, 1e-6, 1, 30, 3000]),
            st.sampled_from("ab"), st.sampled_from("uvwxyz"), st.integers(1, 2),
        ),
        min_size=1, max_size=30,
    )
)  # fmt: skip
def test_steps_parts_and_any_order_give_what_a_batch_gives(drawn):
    points, radii_m, intervals_s, floors, places, traces = zip(*drawn, strict=True)
    single = fixes_at(np.array(points), radii_m, np.cumsum(intervals_s), traces, floor=floors, place=places)
    batch, smoothed = follow(single, {}), follow(single, {}, smooth=True)
    assert np.isfinite([*batch.xy_m.T, batch.radius_m, *smoothed.xy_m.T, smoothed.radius_m]).all()
    by_trace, states = {}, {}
    for at, trace in enumerate(traces):
        stepped, by_trace[trace] = step(part(single, [at]), by_trace.get(trace), {})
        resumed, changed = resume(part(single, [at]), states, {})
        states |= changed
        assert stepped[0] == resumed[0] == batch[at]
    if min(intervals_s) >= 1:
        assert list(follow(part(single, slice(None, None, -1)), {})) == list(batch)[::-1]


@given(st.binary(max_size=20))
def test_other_bytes_are_not_a_state(junk):
    state = step(fixes_at([0]), None, {})[1]
    for bad in junk, state[:-1], state[:3] + bytes(4) + state[7:]:
        with pytest.raises(StateError, match="pass None"):
            step(fixes_at([0]), bad, {})


def test_scans_that_nothing_ties_together_stand_alone():
    single = fixes_at(noisy(np.zeros(9)), times_s=np.full(9, NO_TIME / 1e6), trace=0)
    assert list(follow(single, {}, smooth=True)) == list(single)
    assert len(follow(part(single, []), {})) == 0


@pytest.fixture(scope="module")
def office():
    world = simulator.office(24, 12, access_points=6, seed=1)
    survey = simulator.listen(world, simulator.grid(world.buildings[0], 2, 3), seed=2)
    walks = simulator.listen(world, simulator.walks(world.buildings[0], 6, interval_s=1), seed=3)
    return survey, walks, radiofix.RadioMap.fit(survey)


def test_the_library_tracks_whole_traces_or_a_scan_at_a_time(office):
    _, walks, radio_map = office
    single, tracked, smoothed = (
        radio_map.evaluate(walks, **{way: True}).mean_m for way in ("always", "track", "smooth")
    )
    assert smoothed < tracked < single
    batch, state = list(radio_map.locate(walks[:10], track=True)), None
    for scan, expected in zip(walks[:10], batch, strict=True):
        (fix,), state = radio_map.track(scan, state)
        assert fix == expected
    explained = radio_map.explain(walks[:10], track=True)
    assert [fix.position for fix in explained] == [fix.position for fix in batch]
    assert explained[-1].explanation.used
    with pytest.raises(InputError, match="one fix a trace"):
        radio_map.locate(walks, burst=True, smooth=True)
    with pytest.raises(InputError, match="whole trace"):
        radio_map.track(walks, smooth=True)


def test_a_track_runs_from_gnss_into_a_georeferenced_site_and_both_frames_agree(office):
    _, walks, radio_map = office
    plane = Plane.tangent_at(49.2, 18.75)
    turned = [(x_m, y_m, *plane.to_wgs84(np.array(-y_m), np.array(x_m))) for x_m, y_m in ((0.0, 0.0), (24.0, 12.0))]
    rows, walk = walks.rows[:20].copy(), walks[:20]
    rows["gnss_lat"][:10], rows["gnss_lon"][:10] = plane.to_wgs84(-rows["north"][:10], rows["east"][:10])
    rows["gnss_accuracy_m"] = 3
    scans = replace(walk, rows=rows).keeping(np.arange(len(walk.readings)) >= walk.offsets[10])
    single, found = (radio_map.georeferenced(turned).locate(scans, track=track) for track in (False, True))
    assert found.labels("source") == ["gnss"] * 10 + ["wifi"] * 10
    assert abs(points_of(found) - points_of(single))[10] > 0.01
    east_m, north_m = plane.to_local(*found.lat_lon.T)
    np.testing.assert_allclose(points_of(found), north_m - 1j * east_m, atol=0.01)


def test_the_commands_give_the_librarys_answers(office, tmp_path):
    survey, walks, radio_map = office
    db, other = ("--db", tmp_path / "radiofix.db"), simulator.office(12, 12, seed=7)
    elsewhere = simulator.listen(other, simulator.grid(other.buildings[0], 4))
    for name, scans in ("office", survey), ("other", elsewhere), ("walks", walks):
        write_scans(scans, tmp_path / f"{name}.jsonl")
    for name in "office", "other":
        assert run_in_process("import", name, tmp_path / f"{name}.jsonl", *db).code == 0
    file = tmp_path / "walks.jsonl"
    for way, source in ("track", file), ("track", "-"), ("smooth", file), ("smooth", "-"):
        lines = run_in_process("locate", source, f"--{way}", "--format", "jsonl", *db, stdin=file.read_text()).lines
        found = [(line["position"]["x_m"], line["position"]["y_m"]) for line in lines]
        np.testing.assert_allclose(found, radio_map.locate(walks, **{way: True}).xy_m, atol=0.01)
    figures = json.loads(run_in_process("evaluate", "office", file, "--smooth", "--format", "json", *db).out)
    assert figures["mean_m"] == pytest.approx(radio_map.evaluate(walks, smooth=True).mean_m, abs=0.01)
