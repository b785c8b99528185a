"""Finds the positioning modules that other packages have installed, and names the one that breaks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import entry_points

from radiofix.errors import PluginError
from radiofix.model.fixes import Fixes
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.positioning.module import Module, ModuleFactory
from radiofix.radiomap.site_map import SiteMap

GROUP = "radiofix.modules"


@cache
def installed_modules() -> tuple[ModuleFactory, ...]:
    factories = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        label = f"{entry.name} ({entry.value})"
        with _blaming(label, "does not load"):
            factories.append(partial(_make, entry.name, label, entry.load()))
    return tuple(factories)


def modules_by_name(site: SiteMap) -> dict[str, Module]:
    """Those that serve this site, under their own names and those of their entry points."""
    modules = [module for factory in installed_modules() if isinstance(module := factory(site), _Installed)]
    return {name: module for module in modules for name in (module.name, module.entry)}


class _Installed:
    def __init__(self, entry: str, label: str, module: Module) -> None:
        self.entry, self.name, self.rank = entry, module.name, module.rank
        self._label, self._module = label, module

    def locate(self, scans: Scans, options: Options) -> Fixes | None:
        with _blaming(self._label, "failed"):
            fixes = self._module.locate(scans, options)
            if not isinstance(fixes, Fixes | None):
                raise TypeError("locate must return Fixes or None; make them with Fixes.of")
            return fixes


def _make(entry: str, label: str, factory: ModuleFactory, site: SiteMap) -> Module | None:
    with _blaming(label, "does not start"):
        module = factory(site)
        return None if module is None else _Installed(entry, label, module)


@contextmanager
def _blaming(label: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PluginError(f"the module {label} {what}: {error}") from error
