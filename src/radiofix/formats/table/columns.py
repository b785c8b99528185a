"""The names that people give to a table's columns."""

import re
from collections.abc import Sequence
from functools import lru_cache

from radiofix.errors import InputError

# For each role, the names that people give it, the most telling first. They are compared as `plain` leaves them.
_NAMES = {
    "id": "bssid macaddress mac macaddr apmac transmitter transmitterid apid ap accesspoint beaconid beacon "
    "anchorid anchor address id",
    "rssi": "rssidbm rssi rss dbm signalstrength signaldbm signal signallevel leveldbm strength rxlev rsrp",
    "range": "rangem range rangemm distancemm rttm rttmm",
    "range_sd": "rangesdm rangesd rangesdmm distancestddevmm",
    "radio": "radio radiotype nettype act technology tech type",
    "ssid": "ssid essid",
    "age_s": "ages age",
    "age_ms": "agems wifiscanage cellscanage bluetoothscanage",
    "frequency": "frequencymhz frequency freqmhz freq",
    "channel": "channel chan",
    "mcc": "mcc mobilecountrycode",
    "mnc": "mnc mobilenetworkcode net",
    "lac": "lac locationareacode",
    "tac": "tac",
    "cell": "cellid cid ci eci nci cell",
    "asu": "asu",
    "scan": "scan scanid scanno scannumber scanindex fingerprint fingerprintid sampleid sample measurementid",
    "time": "time timeutc timestamp timestampms timems datetime firstseen measuredat recordedat unixtime epoch ts",
    "date": "date",
    "device": "device deviceid phone phoneid devn",
    "trace": "trace traceid pathid path walk trajectory track",
    "x": "xm x posx positionx xpos xcoord coordx xcoordinate ecoord easting",
    "y": "ym y posy positiony ypos ycoord coordy ycoordinate ncoord northing",
    "lat": "lat latitude currentlatitude",
    "lon": "lon longitude lng long currentlongitude",
    "floor": "floor floorid floorno floornumber floorname storey",
    "building": "building buildingid buildingname",
    "place": "place room roomname roomid location zone label",
    "accuracy": "accuracym accuracy accuracymeters locationaccuracy",
    "fix_age_ms": "locationage",
    "speed": "speed",
    "heading": "headingdeg heading bearing",
    "gnss_lat": "gnsslat",
    "gnss_lon": "gnsslon",
    "gnss_accuracy": "gnssaccuracym",
    "gnss_age": "gnssages",
    "partial": "partial",
    "extra": "extra",
}
NAMES = {role: names.split() for role, names in _NAMES.items()}
ROLES = tuple(NAMES)
OF_READINGS = ROLES[: ROLES.index("scan")]
KNOWN = frozenset(name for names in NAMES.values() for name in names) | {"level"}
# Other units, such as feet, leave the column unrecognised.
_UNIT = re.compile(r"[(\[]\s*(m|met(er|re)s?|deg(rees)?|°|dbm|%|mhz|utc|wgs ?84)\s*[)\]]")


@lru_cache(4096)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", _UNIT.sub("", name.lower()))


def column_named(header: Sequence[str], name: str) -> int:
    for spell in (str.strip, plain):
        if spell(name) in (spelt := list(map(spell, header))):
            return spelt.index(spell(name))
    raise InputError(f"no column is named {name!r}; the columns are {listed(header)}")


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:40] for name in names[:most]) + more
