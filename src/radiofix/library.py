"""The engine without a database."""

import copy
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from radiofix.errors import FrameError, InputError
from radiofix.evaluation.calibration import Adjustment, Calibration
from radiofix.evaluation.evidence import ORIGIN, Evidence, History, KeptWalk, in_frame, of_later_survey, of_test_walks
from radiofix.evaluation.metrics import Metrics, check_truth, measure
from radiofix.evaluation.scenarios import blinded
from radiofix.formats.atomic_files import StrPath
from radiofix.formats.containers import MAX_EXPANDED_BYTES
from radiofix.formats.matrices import filler_of, scans_from_matrix
from radiofix.model.decoder import Notes, convert_scan
from radiofix.model.fixes import Fixes
from radiofix.model.frames import ControlPoint, Georeference
from radiofix.model.ids import Radio
from radiofix.model.listed import Listed, as_scans
from radiofix.model.options import DEFAULTS, Options
from radiofix.model.records import from_records, time_us_of
from radiofix.model.scans import CONTRIBUTIONS, Frame, Scans
from radiofix.model.structs import Fix, Scan
from radiofix.model.towers import merged
from radiofix.monitor.status import Status, corrections_of
from radiofix.plugins import installed_modules
from radiofix.positioning.locator import Locator, queries_of
from radiofix.positioning.survey_advice import Advice, Disagreement, disagreements, next_spots
from radiofix.positioning.tile_builder import fit_site
from radiofix.positioning.tracking import step
from radiofix.radiomap.place_map import PlaceMap
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.transmitters.axes import require_axes
from radiofix.schemas.inventory import for_map
from radiofix.schemas.transmitters import Change

if TYPE_CHECKING:
    from radiofix.formats.archive import Archive

# `Scans`; one `Scan` or dict, or many; or a matrix of levels as an array or data frame.
ScansLike = Scans | Scan | dict[str, Any] | Iterable[Scan | dict[str, Any]] | Any
_LOUDEST_MEDIAN_DBM = -10.0


@dataclass(frozen=True, slots=True)
class _Columns:
    """How the matrix that a map was fitted on was laid out."""

    ids: Sequence[Any] | None = None
    radio: str = "wifi"
    unheard: float | None = None


@dataclass(frozen=True, slots=True)
class _Findings:
    """What the monitor has found, and the survey's ids and labels to tell it by."""

    texts: Mapping[int, str]
    statuses: Sequence[Status] = ()
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, slots=True)
class _Evidence:
    """What the radius and refusals are calibrated on."""

    history: History
    walks: tuple[KeptWalk, ...] = ()

    @classmethod
    def of_survey(cls, survey: Scans) -> Self:
        return cls(History(survey, np.zeros(len(survey), ORIGIN)))

    @classmethod
    def of_archive(cls, archive: "Archive", survey: Scans) -> Self:
        origins = np.zeros(len(survey), ORIGIN)
        for number, each in reversed(list(enumerate(archive.manifest.imports))):
            origins[each.holds] = (
                number,
                time_us_of(each.time),
                bool(each.replaces.keys() - each.holds),
                each.source == CONTRIBUTIONS,
            )
        walks, in_map = enumerate(archive.manifest.test_walks), survey.rows["scanned"] != 0
        kept = (KeptWalk(time_us_of(each.time), archive.test_walk(number)) for number, each in walks)
        return cls(History(survey[in_map], origins[in_map]), tuple(kept))

    def from_walks(self, site: SiteMap) -> Evidence | None:
        walks = [walk._replace(scans=in_frame(walk.scans, site.georeference)) for walk in self.walks]
        return of_test_walks(walks, self.history, site)


class RadioMap:
    """An immutable map of one site, safe to share between threads. Make one with `RadioMap.fit` or `open`."""

    def __init__(
        self,
        site: SiteMap,
        columns: _Columns | None = None,
        findings: _Findings | None = None,
        evidence: _Evidence | None = None,
    ) -> None:
        self._columns, self._findings = columns or _Columns(), findings or _Findings({})
        self._evidence = evidence = evidence or _Evidence.of_survey(Scans.concatenate([]))
        modules, corrections = installed_modules(), corrections_of(self._findings.statuses)
        sources = partial(evidence.from_walks, site), partial(of_later_survey, evidence.history)
        self._calibration = Calibration(site, sources, corrections)
        self._locator = Locator(site, modules, corrections, self._calibration.factors)
        self._scorer = Locator(site, (), corrections, self._calibration.held_out_factors)

    def __reduce__(self) -> tuple[Any, ...]:
        """scikit-learn pickles estimators to hand them to other processes."""
        return type(self), (self._locator.site, self._columns, self._findings, self._evidence)

    @classmethod
    def fit(
        cls,
        survey: ScansLike = None,
        positions: Any = None,
        *,
        transmitters: Any = None,
        name: str | None = None,
        ids: Sequence[Any] | None = None,
        radio: str = "wifi",
        unheard: float | None = None,
        **labels: Any,
    ) -> Self:
        """Build and tune a map from a survey, a list of `transmitters` with their positions, or both.

        The list is a table's path, a data frame or dicts. The arguments after `name` describe a matrix of levels:
        see `scans_from_matrix`.
        """
        if survey is None and transmitters is None:
            raise InputError("a map needs a survey, or `transmitters` with their positions")
        if not _is_matrix(survey):
            if positions is not None or labels:
                raise InputError("positions and labels go with a matrix of levels; scans carry their own")
            return cls._fitted(
                _as_scans([] if survey is None else survey, _Columns()), transmitters, name, _Columns(radio=radio)
            )
        scans = scans_from_matrix(survey, positions, ids=ids, radio=radio, unheard=unheard, **labels)
        _check_units(scans, coordinates_named=positions is None or "x_m" in getattr(positions, "columns", ()))
        ids = [text for key, text in scans.texts.items() if key >= Radio.WIFI.first_key]
        if unheard is None and (unheard := filler_of(scans, len(ids))) is not None:
            scans = scans.keeping(scans.readings["rssi_dbm"] != unheard)
        return cls._fitted(scans, transmitters, name, _Columns(ids, radio, unheard))

    @classmethod
    def _fitted(cls, survey: Scans, transmitters: Any, name: str | None, columns: _Columns) -> Self:
        items = [] if transmitters is None else _checked_list(transmitters, survey)
        listed = as_scans(items)
        statuses = [
            Status(key, id=item.id, name=item.name, group=item.group, known_position=item.position)
            for item in items
            for key in item.keys
        ]
        findings = _Findings({**listed.texts, **survey.texts}, statuses)
        return cls(fit_site(survey, name, listed), columns, findings, _Evidence.of_survey(survey))

    @classmethod
    def open(cls, path: StrPath, *, max_expanded_bytes: int = MAX_EXPANDED_BYTES) -> Self:
        """Build the map of a site archive, with its places, walls, georeference, towers, test walks and states."""
        from radiofix.formats.archive import Archive

        if (archive := Archive.at(path, max_expanded_bytes)) is None:
            raise InputError(f"{path} is not a site archive; `radiofix export SITE FILE.radiofix` writes one")
        manifest, towers = archive.manifest, merged(archive.towers())
        survey = archive.in_use()
        listed = as_scans(for_map(archive.listed(), manifest.frame or survey.frame))
        site = (
            fit_site(survey, manifest.name, listed)
            if len(survey) or len(listed) or not len(towers)
            else SiteMap(manifest.name, Frame.WGS84, {})
        )
        georeference = Georeference(manifest.control_points) if manifest.control_points else None
        findings = _Findings({**listed.texts, **survey.texts}, archive.states().statuses)
        places = PlaceMap.of_survey(Scans.concatenate([survey, listed]), manifest.places)
        site = replace(site, georeference=georeference, towers=towers, places=places, walls=manifest.walls)
        return cls(site, _Columns(), findings, _Evidence.of_archive(archive, survey))

    def locate(self, scans: ScansLike, **options: Any) -> Fixes:
        """One fix for each scan, in order. The options are those of `radiofix locate`, such as `method="wknn"`."""
        chosen = Options.of(**options) if options else DEFAULTS
        return self._locator.locate(queries_of(_as_scans(scans, self._columns), chosen), chosen)

    def track(self, scans: ScansLike, state: bytes | None = None, **options: Any) -> tuple[Fixes, bytes]:
        """Fixes for the next scans of one device, and the `state` to pass with those that follow."""
        chosen = Options.of(**options | {"track": True}) if options else DEFAULTS
        if chosen.smooth:
            raise InputError("smoothing needs the whole trace; use locate(scans, smooth=True)")
        alone = partial(self._locator.locate, options=chosen.untracked)
        return step(alone(_as_scans(scans, self._columns)), state, self._locator.sites, alone)

    def explain(self, scans: ScansLike, **options: Any) -> list[Fix]:
        """As `locate`, with each fix's `explanation` filled in."""
        chosen = Options.of(**options)
        return list(self._locator.explain(queries_of(_as_scans(scans, self._columns), chosen), chosen))

    def evaluate(self, scans: ScansLike, **options: Any) -> Metrics:
        """Locate scans that have a position, and measure the errors."""
        chosen = Options.of(**options)
        queries = queries_of(blinded(_as_scans(scans, self._columns)), chosen)
        return measure(self._scorer.locate(queries, chosen)).metrics()

    def calibrated(self, walk: ScansLike, positions: Any = None, **labels: Any) -> Self:
        """The same map with one more test walk to set its radius and refusals. A matrix is described as for `fit`."""
        site, columns = self._locator.site, self._columns
        if _is_matrix(walk):
            scans = _from_matrix(walk, columns, positions, **labels)
        elif positions is not None or labels:
            raise InputError("positions and labels go with a matrix of levels; scans carry their own")
        else:
            scans = _as_scans(walk, columns)
        check_truth(scans)
        site.frame.joined(in_frame(scans, site.georeference).frame)
        walks = *self._evidence.walks, KeptWalk(time.time_ns() // 1000, scans)
        return type(self)(site, columns, self._findings, replace(self._evidence, walks=walks))

    @property
    def calibration(self) -> dict[str, Adjustment]:
        """What each radio's radius and refusals rest on, with the default method."""
        return {radio.label: self._calibration.adjustment(radio) for radio in self._locator.site.layers}

    def observed(self, scans: ScansLike) -> Self:
        """The map after this traffic has shown which transmitters changed. The scans' positions are not read."""
        from radiofix.monitor.descriptions import described
        from radiofix.monitor.monitor import Monitor

        site, texts = self._locator.site, self._findings.texts
        monitor = Monitor(site, {each.key: copy.deepcopy(each) for each in self._findings.statuses})
        monitor.observe(_as_scans(scans, self._columns), time.time_ns() // 1000)
        changes = []
        for decision in monitor.changes:
            if status := monitor.statuses.get(decision.key):
                status.id = status.id or texts.get(status.key, "")
                changes.append(described(decision, status, site.frame, texts, "traffic"))
        return type(self)(
            site, self._columns, _Findings(texts, list(monitor.statuses.values()), tuple(changes)), self._evidence
        )

    @property
    def changes(self) -> tuple[Change, ...]:
        """What `observed` found when it made this map, oldest first."""
        return self._findings.changes

    def next_spots(self, count: int = 5) -> Advice:
        """The error to expect now, and where to survey next so that it falls most."""
        return next_spots(self._locator.site, count)

    @property
    def disagreements(self) -> dict[str, Disagreement]:
        """By id, the listed transmitters that the survey heard far louder somewhere else."""
        return {self._findings.texts[each.key]: each for each in disagreements(self._locator.site)}

    def georeferenced(self, points: Iterable[ControlPoint | Sequence[float]]) -> Self:
        """The same map, answering in WGS 84 too. Each control point is (x_m, y_m, lat, lon)."""
        site = self._locator.site
        if site.frame != Frame.LOCAL:
            raise FrameError(f"only a site in local metres can be georeferenced; this has {site.frame.description}")
        checked = [each if isinstance(each, ControlPoint) else ControlPoint.of(each) for each in points]
        return type(self)(
            replace(site, georeference=Georeference(checked)), self._columns, self._findings, self._evidence
        )

    def with_walls(self, geojson: dict[str, Any], floor: str | None = None, *, obstacles: bool = False) -> Self:
        """The same map, with these walls for one floor. They are GeoJSON in the site's frame."""
        from radiofix.formats.geojson_walls import read_walls

        site, found = self._locator.site, read_walls(geojson, floor, obstacles=obstacles)
        walls = [each for each in site.walls if each.floor != floor] + found
        return type(self)(replace(site, walls=walls), self._columns, self._findings, self._evidence)


def _checked_list(transmitters: Any, survey: Scans) -> Sequence[Listed]:
    from radiofix.formats.table.inventory import transmitter_list  # Polars is slow to import

    given = transmitter_list(transmitters)
    given.require_positions()
    require_axes(*given, [survey])
    return given.items


def _check_units(scans: Scans, *, coordinates_named: bool) -> None:
    """A bare array has no units, and the wrong ones would give a map that is useless without saying so."""
    if len(scans.readings) and np.median(scans.readings["rssi_dbm"]) > _LOUDEST_MEDIAN_DBM:
        raise InputError("these levels do not look like dBm, such as -60; do not scale or normalise them")
    if scans.frame == Frame.LOCAL and not coordinates_named:
        spots = np.unique(np.column_stack([scans.rows["east"], scans.rows["north"]]), axis=0)
        if len(spots) > 2 and np.ptp(spots, axis=0).max() <= 1:
            raise InputError(
                "these positions span a metre at most; give degrees as a data frame with lat and lon, "
                "or so small a site as one with x_m and y_m"
            )


def _is_matrix(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and not isinstance(value[0], Scan | dict)
    return hasattr(value, "shape")


def _as_scans(value: ScansLike, columns: _Columns) -> Scans:
    if isinstance(value, Scans):
        return value
    if isinstance(value, Scan | dict):
        return from_records([_record(value)])
    if _is_matrix(value):
        return _from_matrix(value, columns)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        raise InputError(f"expected scans, not {type(value).__name__}; read a file with radiofix.read_scans")
    return from_records(map(_record, value))


def _from_matrix(value: Any, columns: _Columns, positions: Any = None, **labels: Any) -> Scans:
    if hasattr(value, "iloc") and value.ndim == 1 and any(isinstance(name, str) for name in value.index):
        value = value.to_frame().T  # one row of a pandas data frame
    ids = None if hasattr(value, "columns") else columns.ids
    return scans_from_matrix(value, positions, ids=ids, radio=columns.radio, unheard=columns.unheard, **labels)


def _record(value: Any) -> Scan:
    if isinstance(value, Scan):
        return value
    try:
        return msgspec.convert(value, Scan)
    except msgspec.ValidationError:
        return convert_scan(value, Notes())
