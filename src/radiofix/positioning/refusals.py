"""The explanation of a scan that has no fix."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from radiofix.model.fixes import REASONS, Fixes
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.model.structs import Explanation, Fix

Locate = Callable[[Scans, Options], Fixes]


def with_cause(fix: Fix, query: Scans, sites: Iterable[Locate], options: Options) -> Fix:
    """Say why one query has no fix, with the best guess of each of the `sites` that came close to giving one."""
    if fix.reason is None:
        return fix
    explanation, cause = fix.explanation or Explanation((), (), ()), REASONS[fix.reason]
    guesses = _guesses(query, sites, options) if fix.reason in ("outside_survey", "ambiguous_site") else []
    if fix.reason == "outside_survey":
        known = len(explanation.used) + sum(each.reason != "unknown" for each in explanation.ignored)
        cause += f" The map knows {known} of the {len(query.readings)} that were heard."
        if guesses and (novelty := guesses[0].rows["novelty"][0]) > 1:
            cause += f" The mismatch scores {min(novelty, 1e6):,.2f}, where 1 is the limit."
        cause += (
            " Either it was taken beyond the survey, as outdoors or on another floor, or transmitters have changed."
            " If it was taken inside the site, survey that spot."
        )
    elif fix.reason == "too_few_transmitters" and options.min_routers > 1:
        cause += f" A fix needs {options.min_routers} routers or beacons that the survey heard together."
    elif guesses:
        cause += f" The candidates are {', '.join(str(each[0].site) for each in guesses)}. Name the site that you mean."
    candidates = tuple(replace(each[0], ignored=()) for each in guesses)
    return replace(fix, explanation=replace(explanation, cause=cause, candidates=candidates))


def _guesses(query: Scans, sites: Iterable[Locate], options: Options) -> list[Fixes]:
    """Best first. They keep to `min_routers`, so they tell nothing that asking with `always` would not."""
    guesses = [locate(query, replace(options, always=True)) for locate in sites]
    from_maps = [each for each in guesses if each.ok[0] and each.rows["transmitters"][0]]
    return sorted(from_maps, key=lambda each: -each.rows["evidence"][0])
