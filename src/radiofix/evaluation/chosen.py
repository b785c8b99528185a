"""The values that a method chose for itself, which a paper has to state."""

from collections.abc import Iterable
from typing import Any

import msgspec

from radiofix.estimators.classic.estimator import Classic
from radiofix.estimators.classic.parameters import fitted
from radiofix.estimators.methods import METHODS
from radiofix.model.fixes import Fixes
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.positioning.queries import NO_TILE, route
from radiofix.radiomap.site_map import SiteMap

# For each part of a method, such as the map of one radio: each parameter's value. A list holds several.
Chosen = dict[str, dict[str, Any]]


def chosen_values(site: SiteMap, queries: Scans, options: Options) -> Chosen:
    """Of the tiles that these queries fall in."""
    method, found = METHODS[options.method], []
    for radio, layer in site.layers.items():
        for number in sorted(set(route(queries, radio, layer, Fixes.blank(queries).rows).tolist()) - {NO_TILE}):
            tile = layer.tiles[number]()
            if isinstance(method, Classic):
                values = dict(fitted(tile, radio, method.recipe, options)[2])
            else:
                values = {name: each for name, each in msgspec.structs.asdict(tile.tuning).items() if _is_number(each)}
            found.append({radio.label: values})
    return merged(found)


def merged(parts: Iterable[Chosen]) -> Chosen:
    """Where tiles or folds chose differently, a list of the distinct values."""
    seen: dict[str, dict[str, list[Any]]] = {}
    for chosen in parts:
        for part, values in chosen.items():
            for name, value in values.items():
                kept = seen.setdefault(part, {}).setdefault(name, [])
                kept += [
                    each for each in map(_plain, value if isinstance(value, list) else [value]) if each not in kept
                ]
    return {
        part: {name: each if len(each) > 1 else each[0] for name, each in values.items()}
        for part, values in seen.items()
    }


def in_words(chosen: Chosen) -> str:
    def shown(value: Any) -> str:
        return "|".join(map(shown, value)) if isinstance(value, list) else f"{value:{'.4g' * _is_number(value)}}"

    return "; ".join(
        f"{part} " + " ".join(f"{name}={shown(value)}" for name, value in values.items())
        for part, values in chosen.items()
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return value if isinstance(value, int | float | str) else repr(value)
