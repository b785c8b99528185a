"""Self-hosted positioning from Wi-Fi, cells, Bluetooth beacons and GNSS.

>>> radio_map = radiofix.RadioMap.fit(radiofix.read_scans("survey.jsonl.gz"))
>>> fixes = radio_map.locate(radiofix.read_scans("test.jsonl.gz"))
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radiofix.comparison import Comparison as Comparison
    from radiofix.comparison import compare as compare
    from radiofix.errors import InputError as InputError
    from radiofix.errors import RadiofixError as RadiofixError
    from radiofix.evaluation.metrics import Metrics as Metrics
    from radiofix.formats.export.writer import write_scans as write_scans
    from radiofix.formats.matrices import scans_from_matrix as scans_from_matrix
    from radiofix.formats.reader import read_scans as read_scans
    from radiofix.library import RadioMap as RadioMap
    from radiofix.model.fixes import Fixes as Fixes
    from radiofix.model.fixes import Reason as Reason
    from radiofix.model.options import Options as Options
    from radiofix.model.scans import Scans as Scans
    from radiofix.model.structs import Fix as Fix
    from radiofix.model.structs import Gnss as Gnss
    from radiofix.model.structs import Position as Position
    from radiofix.model.structs import Reading as Reading
    from radiofix.model.structs import Scan as Scan
    from radiofix.positioning.module import Module as Module
    from radiofix.radiomap.site_map import SiteMap as SiteMap
    from radiofix.regressor import RadioRegressor as RadioRegressor

# Names load on first use, so that `radiofix --help` does not wait for NumPy and Numba.
_EXPORTS = {
    "comparison": ("Comparison", "compare"),
    "evaluation.metrics": ("Metrics",),
    "formats.reader": ("read_scans",),
    "formats.export.writer": ("write_scans",),
    "formats.matrices": ("scans_from_matrix",),
    "library": ("RadioMap",),
    "errors": ("InputError", "RadiofixError"),
    "model.fixes": ("Fixes", "Reason"),
    "model.options": ("Options",),
    "model.scans": ("Scans",),
    "model.structs": ("Fix", "Gnss", "Position", "Reading", "Scan"),
    "positioning.module": ("Module",),
    "radiomap.site_map": ("SiteMap",),
    "regressor": ("RadioRegressor",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    # `import *` and `help` fetch every name that is listed, so the one from an extra is listed only where it works.
    __all__ = sorted(name for name in _HOMES if name != "RadioRegressor" or find_spec("sklearn"))

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'radiofix' has no attribute {name!r}")
        return getattr(import_module(f"radiofix.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
