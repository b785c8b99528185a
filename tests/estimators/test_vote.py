"""Worked examples on a corridor of three points, where every access point reads -40, -60 and -80 dBm."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import METHODS, at, heard

from radiofix import RadioMap

APS = "abcdefg"
NEAR, MIDDLE, FAR, NOWHERE = -40, -60, -80, -50


@pytest.fixture(scope="module")
def corridor():
    return RadioMap.fit([at(x_m, 0, **dict.fromkeys(APS, dbm)) for x_m, dbm in ((0, NEAR), (10, MIDDLE), (20, FAR))])


def flagged(radio_map, levels, **options):
    (fix,) = radio_map.locate(heard(**dict(zip(APS, levels, strict=False))), **{"method": "nn", "vote": True} | options)
    assert {each.reason for each in fix.ignored} <= {"vote"}
    return "".join(sorted(each.id for each in fix.ignored))


def test_step_1_flags_an_access_point_with_no_candidate(corridor):
    assert flagged(corridor, [NEAR] * 5 + [NOWHERE]) == "f"
    assert flagged(corridor, [NEAR] * 5 + [NEAR - 2]) == ""
    assert flagged(corridor, [NEAR] * 5 + [NEAR - 2.5]) == "f"


def test_step_1_ends_the_vote_when_it_flags_any(corridor):
    assert flagged(corridor, [NEAR] * 5 + [FAR, NOWHERE]) == "g"


def test_alpha_is_set_for_all_or_for_one(corridor):
    levels = [NEAR] * 4 + [NEAR - 5] * 2
    assert flagged(corridor, levels) == "ef"
    assert flagged(corridor, levels, alpha_for={"e": 5}) == "f"
    assert flagged(corridor, levels, alpha_db=5) == ""


def test_step_2_flags_one_that_shares_no_candidate(corridor):
    # Five score 4, which is above n = 3; the last scores 0.
    assert flagged(corridor, [NEAR] * 5 + [FAR]) == "f"


def test_n_is_settable(corridor):
    levels = [NEAR] * 4 + [FAR] * 2  # scores of 3 and 1
    assert [flagged(corridor, levels, votes_needed=n) for n in (0, 1, 2, 3)] == ["", "ef", "ef", ""]


def test_beta_is_settable(corridor):
    levels = [NOWHERE] * 5 + [NEAR]  # with α = 10 five have two candidates, and the last has one of them
    assert [flagged(corridor, levels, alpha_db=10, beta=beta) for beta in (0, 1)] == ["", "f"]


def test_step_3_keeps_three(corridor):
    assert flagged(corridor, [NEAR] * 3 + [NOWHERE] * 3) == "def"
    assert flagged(corridor, [NEAR] * 2 + [NOWHERE] * 4) == ""
    assert flagged(corridor, [NEAR] * 4 + [FAR]) == ""  # with five, one stray fails all the others too


@pytest.mark.parametrize("method", METHODS)
def test_the_vote_stands_in_front_of_any_estimator(corridor, method):
    assert flagged(corridor, [NEAR] * 5 + [FAR], method=method) == "f"


def test_a_flagged_access_point_counts_as_neither_heard_nor_unheard():
    steady = dict.fromkeys("abcde", -50)
    radio_map = RadioMap.fit([at(0, 0, **steady, f=-30), at(20, 0, **dict.fromkeys(steady, -55), f=-85)])
    query, options = heard(**steady, f=-85), {"method": "nn", "metric": "euclidean"}
    assert [radio_map.locate(query, vote=vote, **options).xy_m[0, 0] for vote in (False, True)] == [20, 0]


MEANS = np.random.default_rng(0).integers(-75, -45, (150, len(APS)))


@pytest.fixture(scope="module")
def hall():
    return RadioMap.fit(MEANS, np.column_stack([np.arange(len(MEANS)) * 2, np.zeros(len(MEANS))]), ids=APS)


@given(st.lists(st.integers(-79, -42), min_size=1, max_size=len(APS)), st.integers(1, 3), st.integers(0, 5))
def test_the_vote_agrees_with_plain_sets(hall, levels, alpha_db, beta):
    candidates = {APS[ap]: set(np.flatnonzero(abs(MEANS[:, ap] - dbm) <= alpha_db)) for ap, dbm in enumerate(levels)}
    scores = {
        ap: sum(len(candidates[ap] & candidates[to]) > beta for to in candidates if to != ap) for ap in candidates
    }
    wrong = [ap for ap in candidates if not candidates[ap]] or [
        ap for ap in scores if scores[ap] <= math.ceil(len(levels) / 2)
    ]
    assert flagged(hall, levels, alpha_db=alpha_db, beta=beta) == (
        "" if len(wrong) > len(levels) - 3 else "".join(wrong)
    )
