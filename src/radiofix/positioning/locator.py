"""The modular locator for one site: ask every module, bring the answers into one frame, apply the policy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from radiofix.errors import PluginError
from radiofix.model.fixes import FIX, Fixes, Verdict
from radiofix.model.frames import Georeference
from radiofix.model.ids import NO_TEXT, Radio, text_key
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.model.structs import Explanation, Fix, ModuleReport, Neighbour
from radiofix.positioning.batches import in_parts
from radiofix.positioning.calibrated import CalibratedModule, Factors
from radiofix.positioning.gnss import GnssModule
from radiofix.positioning.module import Module, ModuleFactory
from radiofix.positioning.places import name_places
from radiofix.positioning.policy import FUSED, combine
from radiofix.positioning.radio import RadioModule
from radiofix.positioning.refusals import with_cause
from radiofix.positioning.towers import TowerModule
from radiofix.positioning.tracking import Sites, follow
from radiofix.radiomap.bursts import pool_bursts
from radiofix.radiomap.corrections import NO_CORRECTIONS, Corrections
from radiofix.radiomap.site_map import SiteMap
from radiofix.util.arrays import Array


class _Outcome(NamedTuple):
    fixes: Fixes
    answers: list[tuple[Module, Fixes]]
    used: Array


def queries_of(scans: Scans, options: Options) -> Scans:
    """What gets a fix: each scan, or each burst."""
    return pool_bursts(scans, always=options.always) if options.burst else scans


def with_explanations(tracked: Fixes, explained: Iterator[Fix]) -> Iterator[Fix]:
    """Tracked fixes, each with what its own scan contributed."""
    return (replace(fix, explanation=alone.explanation) for fix, alone in zip(tracked, explained, strict=True))


class Locator:
    """Immutable, and safe to share between threads. It takes `queries_of` the scans."""

    def __init__(
        self,
        site: SiteMap,
        factories: Sequence[ModuleFactory] = (),
        corrections: Mapping[Radio, Corrections] | None = None,
        factors: Factors | None = None,
    ) -> None:
        self.site = site
        self._gnss = GnssModule()
        self.radios = {
            radio: CalibratedModule(
                radio, RadioModule(radio, layer, (corrections or {}).get(radio, NO_CORRECTIONS)), factors
            )
            for radio, layer in site.layers.items()
        }
        installed = [module for factory in factories if (module := factory(site)) is not None]
        towers = [TowerModule(site.towers)] if len(site.towers) else []
        modules: list[Module] = [self._gnss, *self.radios.values(), *towers, *installed]
        self._modules = sorted(modules, key=lambda module: module.rank)
        self._keys = {name: text_key(name) for name in (FUSED, site.name, *(each.name for each in modules)) if name}
        self._texts = {key: name for name, key in self._keys.items()}
        self._site_key = self._keys[site.name] if site.name else NO_TEXT
        self.sites: Sites = {self._site_key: site}

    def locate(self, queries: Scans, options: Options) -> Fixes:
        if options.tracked:
            alone = partial(self.locate, options=options.untracked)
            return follow(alone(queries), self.sites, alone, smooth=options.smooth)
        return in_parts(lambda part: self._run(part, options).fixes, queries)

    def explain(self, queries: Scans, options: Options) -> Iterator[Fix]:
        """Each fix, with what went into it."""
        if options.tracked:
            yield from with_explanations(self.locate(queries, options), self.explain(queries, options.untracked))
            return
        for index in range(len(queries)):
            query = queries[index]
            fixes, answers, used = self._run(query, options)
            reports = tuple(
                self._report(module, answer, bool(taken[0]), options)
                for (module, answer), taken in zip(answers, used, strict=True)
            )
            keys = query.readings["key"][fixes.verdicts == Verdict.USED].tolist()
            names = tuple(sorted(query.texts[key] for key in keys))
            fix = replace(fixes[0], explanation=Explanation(names, fixes.ignored(0, Verdict.UNKNOWN), reports))
            yield with_cause(fix, query, [self.locate], options)

    def _report(self, module: Module, answer: Fixes, used: bool, options: Options) -> ModuleReport:
        nearest = _merged(module.nearest(answer.queries, options)) if isinstance(module, CalibratedModule) else ()
        fix = replace(answer[0], ignored=())
        return ModuleReport(module.name, "used" if used else "not_used" if answer.ok[0] else "no_fix", fix, nearest)

    def _run(self, queries: Scans, options: Options) -> _Outcome:
        answers = [
            (module, found) for module in self._modules if (found := module.locate(queries, options)) is not None
        ]
        fixes, count, gnss, sources = Fixes.blank(queries), len(queries.rows), -1, np.empty(len(answers), np.int64)
        fixes.texts.update(self._texts)
        for number, (module, answer) in enumerate(answers):
            if len(answer.rows) != count:
                raise PluginError(f"module {module.name} gave {len(answer)} fixes for {count} scans")
            if self.site.georeference:
                _fill_both_frames(answer.rows, self.site.georeference)
            gnss, sources[number] = number if module is self._gnss else gnss, self._keys[module.name]
            np.maximum(fixes.verdicts, answer.verdicts, out=fixes.verdicts)
            fixes.texts.update(answer.texts)
        # Joined as bytes: NumPy copies records a field at a time.
        stacked = np.ndarray((len(answers), count), FIX, b"".join([answer.rows.tobytes() for _, answer in answers]))
        cascade = options.policy == "cascade"
        used = combine(stacked, sources, gnss, cascade, queries, self._site_key, fixes.rows)
        name_places(fixes, self.sites)
        return _Outcome(fixes, answers, used)


def _merged(nearest: Sequence[Neighbour]) -> tuple[Neighbour, ...]:
    """Survey scans from one spot or room are shown as one point, heaviest first."""
    weights = {
        each.position: sum(other.weight for other in nearest if other.position == each.position) for each in nearest
    }
    return tuple(Neighbour(at, round(weights[at], 4)) for at in sorted(weights, key=lambda at: -weights[at]))


def _fill_both_frames(rows: Array, georeference: Georeference) -> None:
    only_local = np.isnan(rows["lat"]) & ~np.isnan(rows["x_m"])
    only_wgs84 = np.isnan(rows["x_m"]) & ~np.isnan(rows["lat"])
    plane = georeference.plane
    if only_local.any():
        rows["lat"][only_local], rows["lon"][only_local] = plane.to_wgs84(
            rows["x_m"][only_local], rows["y_m"][only_local]
        )
        # One radius serves both frames, so it is given in whichever has the shorter metre.
        rows["radius_m"][only_local] *= max(georeference.scale, 1)
    if only_wgs84.any():
        rows["x_m"][only_wgs84], rows["y_m"][only_wgs84] = plane.to_local(
            rows["lat"][only_wgs84], rows["lon"][only_wgs84]
        )
        rows["radius_m"][only_wgs84] /= min(georeference.scale, 1)
