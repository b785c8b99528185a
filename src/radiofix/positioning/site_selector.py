"""Locating among several sites: each query goes to the site that fits it best."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial

import numpy as np

from radiofix.model.fixes import Fixes, Reason
from radiofix.model.frames import separations_m
from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.model.scans import Frame, Scans
from radiofix.model.structs import Fix
from radiofix.positioning.batches import in_parts
from radiofix.positioning.locator import Locator, with_explanations
from radiofix.positioning.places import name_places
from radiofix.positioning.queries import first_at_least
from radiofix.positioning.refusals import with_cause
from radiofix.positioning.tracking import Sites, follow
from radiofix.radiomap.site_map import Layer, SiteMap
from radiofix.util.arrays import Array, frozen, take_rows
from radiofix.util.jit import kernel

# A site with this share of the best one's evidence fits alike.
_ALIKE = 0.9
_NO_SITE, _AMBIGUOUS = -1, -2
_ALWAYS = Options(always=True)


class Provenance(IntEnum):
    """Where a site's scans came from, the most trusted first. Anyone's phone can put a home on a contributed map."""

    SURVEYED, MIXED, CONTRIBUTED = range(3)


class SiteSelector:
    """Has the interface of a `Locator`. `nowhere` answers where no site knows any transmitter.

    If `like` has the same maps, its index is used again. Without `provenances`, every site was surveyed.
    """

    def __init__(
        self,
        locators: Sequence[Locator],
        nowhere: Locator | None = None,
        like: "SiteSelector | None" = None,
        provenances: Sequence[Provenance] = (),
    ) -> None:
        self._locators = locators
        self._provenances = np.array(provenances or [Provenance.SURVEYED] * len(locators), int)
        self._nowhere = nowhere or Locator(SiteMap(None, Frame.NONE, {}))
        self.site_maps: Sites = {key: its for each in locators for key, its in each.sites.items()}
        self._layers = [each.site.layers for each in locators]
        same = like and len(like._layers) == len(locators) and all(map(operator.is_, like._layers, self._layers))
        self._index: tuple[Array, Array] = like._index if like and same else _index_of(self._layers)

    def locate(self, queries: Scans, options: Options) -> Fixes:
        if len(self._locators) == 1:
            return self._locators[0].locate(queries, options)
        if options.tracked:
            alone = partial(self.locate, options=options.untracked)
            return follow(alone(queries), self.site_maps, alone, smooth=options.smooth)
        return in_parts(lambda part: self._locate(part, options), queries)

    def _locate(self, queries: Scans, options: Options) -> Fixes:
        choices = self._choose(queries, options)
        chosen = set(choices.tolist())
        if len(chosen) == 1 and _AMBIGUOUS not in chosen:
            return self._answer(chosen.pop(), queries, options)
        fixes = Fixes.blank(queries)
        for choice in chosen:
            which = np.flatnonzero(choices == choice)
            part = self._answer(choice, queries[which], options)
            if choice == _AMBIGUOUS:
                part.rows["reason"][~part.ok] = Reason.AMBIGUOUS_SITE
            fixes.rows[which] = part.rows
            fixes.verdicts[take_rows(queries.offsets, which)[1]] = part.verdicts
            fixes.texts.update(part.texts)
        return fixes

    def explain(self, queries: Scans, options: Options) -> Iterator[Fix]:
        if options.tracked:
            yield from with_explanations(self.locate(queries, options), self.explain(queries, options.untracked))
            return
        for index, choice in enumerate(self._choose(queries, options).tolist()):
            if choice == _AMBIGUOUS:
                (fix,) = self.locate(queries[index], options)
                yield with_cause(fix, queries[index], [each.locate for each in self._locators], options)
            else:
                yield from self._locator(choice).explain(queries[index], options)

    def _answer(self, choice: int, queries: Scans, options: Options) -> Fixes:
        fixes = self._locator(choice).locate(queries, options)
        if choice < 0:  # a bare satellite fix may lie in any site's place
            name_places(fixes, self.site_maps)
        return fixes

    def _locator(self, choice: int) -> Locator:
        return self._nowhere if choice < 0 else self._locators[choice]

    def _choose(self, queries: Scans, options: Options) -> Array:
        """Each query's site."""
        if len(self._locators) == 1:
            return np.zeros(len(queries), int)
        choices, scans, sites, known = _candidates(queries.offsets, queries.readings, *self._index, len(self._locators))
        if not len(scans):
            return choices
        evidence, accepted = self._evidence(queries, scans, sites, options)
        measures = np.column_stack([evidence, known])
        kept = _most_trusted(scans, self._provenances[sites], accepted | (_scores(scans, measures) >= _ALIKE))
        scans, sites, scores = scans[kept], sites[kept], _scores(scans[kept], measures[kept])
        order = np.lexsort((sites, -scores, scans))
        alike = order[scores[order] >= _ALIKE]
        scans, sites = scans[alike], sites[alike]
        numbers, starts, counts = np.unique(scans, return_index=True, return_counts=True)
        choices[numbers] = sites[starts]
        if (counts > 1).any():
            tied = np.repeat(counts > 1, counts)
            fixes = Fixes.blank(queries[scans]).rows
            for site in np.unique(sites[tied]):
                pairs = np.flatnonzero(tied & (sites == site))
                fixes[pairs] = self._locators[site].locate(queries[scans[pairs]], _ALWAYS).rows
            for first, count in zip(starts[counts > 1], counts[counts > 1], strict=True):
                if (finest := _finest_of_overlapping(fixes[first : first + count])) is not None:
                    choices[scans[first]] = sites[first + finest]
                elif not options.always:
                    choices[scans[first]] = _AMBIGUOUS
        return choices

    def _evidence(self, queries: Scans, scans: Array, sites: Array, options: Options) -> tuple[Array, Array]:
        """For each pair: the evidence of `auto` from short-range radios and from cells, of which a refusal gives none;
        and whether a short-range radio fits the map well."""
        with_auto = Options(always=options.always, policy=options.policy, min_routers=options.min_routers)
        evidence, accepted = np.zeros((len(scans), 2)), np.zeros(len(scans), bool)
        for site in np.unique(sites):
            pairs = np.flatnonzero(sites == site)
            part = queries[scans[pairs]]
            for radio, module in self._locators[site].radios.items():
                found = module.locate(part, with_auto)
                evidence[pairs, int(radio is Radio.CELL)] += found.ok * np.maximum(found.rows["evidence"], 0.1)
                accepted[pairs] |= found.ok & (found.rows["confident"] != 0) & (radio is not Radio.CELL)
        return evidence, accepted


def _index_of(sites: Sequence[Mapping[Radio, Layer]]) -> tuple[Array, Array]:
    """Transmitters, sorted, and a site that knows each. A lone site needs none."""
    known = [(number, layer.index.keys) for number, layers in enumerate(sites) for layer in layers.values()]
    known = [(number, keys[np.diff(keys, prepend=0) != 0]) for number, keys in known if len(sites) > 1]
    joined = np.concatenate([np.empty(0, np.int64), *(keys for _, keys in known)])
    numbers = np.repeat(np.array([number for number, _ in known], np.int32), [len(keys) for _, keys in known])
    order = np.argsort(joined, kind="stable")
    return frozen(joined[order]), frozen(numbers[order])


@kernel
def _candidates(
    offsets: Array, readings: Array, keys: Array, owners: Array, count: int
) -> tuple[Array, Array, Array, Array]:
    """For each query, a site that knows it. Then, where several do: query, site and how many transmitters it knows."""
    choices = np.full(len(offsets) - 1, _NO_SITE)
    known, heard = np.zeros(count, np.int64), np.empty(count, np.int64)
    contested = [(0, 0, 0) for _ in range(0)]  # empty, with a type that Numba can infer
    for scan in range(len(choices)):
        found = 0
        for reading in readings[offsets[scan] : offsets[scan + 1]]:
            at = first_at_least(keys, reading["key"])
            while at < len(keys) and keys[at] == reading["key"]:
                if not known[owners[at]]:
                    choices[scan] = heard[found] = owners[at]
                    found += 1
                known[owners[at]] += 1
                at += 1
        for site in heard[:found]:
            if found > 1:
                contested.append((scan, site, known[site]))
            known[site] = 0
    table = np.empty((3, len(contested)), np.int64)
    for at, pair in enumerate(contested):
        table[0, at], table[1, at], table[2, at] = pair
    return choices, table[0], table[1], table[2]


def _scores(scans: Array, measures: Array) -> Array:
    """Each pair's share of its query's best, by the first measure in which any site has something.

    So cells decide only where no site answers from a nearer transmitter: a garage wins over its city.
    """
    starts, counts = np.unique(scans, return_index=True, return_counts=True)[1:]
    best = np.maximum.reduceat(measures, starts).repeat(counts, axis=0)
    deciding = np.arange(len(scans)), (best > 0).argmax(axis=1)
    scores: Array = measures[deciding] / best[deciding]
    return scores


def _most_trusted(scans: Array, provenances: Array, fitting: Array) -> Array:
    """Which pairs fit, and are of the most trusted provenance among their query's that do."""
    ranks = np.where(fitting, provenances, len(Provenance))
    starts, counts = np.unique(scans, return_index=True, return_counts=True)[1:]
    kept: Array = ranks == np.minimum.reduceat(ranks, starts).repeat(counts)
    return kept


def _finest_of_overlapping(fixes: Array) -> int | None:
    """Sites that put the device in one spot on the globe overlap rather than conflict. None if they conflict."""
    finest = int(np.nan_to_num(fixes["radius_m"], nan=np.inf).argmin())
    lat, lon, same = fixes["lat"].copy(), fixes["lon"].copy(), np.full(len(fixes), finest)
    apart_m = separations_m(lat, lon, lat[same], lon[same])
    return finest if (apart_m <= fixes["radius_m"] + fixes["radius_m"][finest]).all() else None
