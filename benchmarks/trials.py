"""The conditions under which the default estimator is studied: each set's test scans, as they are and made harder."""

import re
from dataclasses import replace

import numpy as np
from common import REPOSITORY

from radiofix.evaluation.scenarios import swap_pairs, swapped
from radiofix.model.fixes import Fixes
from radiofix.model.frames import Plane
from radiofix.model.scans import Frame
from radiofix.positioning.queries import select
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.corrections import NO_CORRECTIONS, view_of
from radiofix.radiomap.groups import holdout_groups
from radiofix.util.arrays import frozen, owners_of, rank_in_group


def tile_of(survey):
    """The map of a survey of one radio that fits one tile, and that radio."""
    [(radio, layer)] = fit_site(survey).layers.items()
    [load] = layer.tiles
    return load(), radio


def asked(tile, radio, scans):
    """The scans that the tile knows anything of, as queries, and their true positions on its plane."""
    heard, _ = select(Fixes.blank(scans), np.arange(len(scans)), radio, view_of(tile, NO_CORRECTIONS), True)
    known = np.flatnonzero(np.diff(heard.offsets))
    east, north, basis = scans.rows["east"][known], scans.rows["north"][known], tile.survey.basis
    flat = (
        Plane(basis).to_local(north, east) if tile.frame == Frame.WGS84 else (east - basis[0, 2], north - basis[1, 2])
    )
    return heard.take(known), np.column_stack(flat)


def rewrite(module, **values):
    """Put fitted values in place of those that a module of the package assigns to these names."""
    path = REPOSITORY / "src/radiofix" / module
    text = path.read_text()
    for name, value in values.items():
        text = re.sub(rf"(?m)^( *{name}(: float)? = )(\(.*?\)|\S+)", rf"\g<1>{value}", text)
    path.write_text(text)


def sample(scans, most, seed=0):
    return scans[np.sort(np.random.default_rng(seed).permutation(len(scans))[:most])]


def strongest(scans, count):
    """As a tracker would send them, without saying so. It would send no stale reading first."""
    readings = scans.readings
    return _first(scans, np.where(readings["age_s"] > 10, np.inf, -readings["rssi_dbm"]), count)


def some(scans, count):
    """Any few of each scan's readings, as a war-driving log keeps them."""
    return said_partial(_first(scans, np.random.default_rng(0).random(len(scans.readings)), count))


def _first(scans, order_by, count):
    order = np.argsort(order_by, kind="stable")
    keep = np.empty(len(order), bool)
    keep[order] = rank_in_group(owners_of(scans.offsets)[order]) < count
    return scans.keeping(keep)


def said_partial(scans):
    rows = scans.rows.copy()
    rows["partial"] = True
    return replace(scans, rows=frozen(rows))


def moved(scans, survey, seed=0):
    """After 30% of the prominent transmitters have traded places."""
    return swapped(scans, swap_pairs(survey, seed), survey.texts)


def thinned(survey, share=0.25):
    """A hastier survey: a part of the walks or positions."""
    groups = holdout_groups(survey)
    return survey[(np.random.default_rng(0).random(groups.max() + 1) < share)[groups]]
