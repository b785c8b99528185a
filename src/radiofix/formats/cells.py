"""How other programs name cells and state their levels."""

from typing import NamedTuple

from radiofix.model.ids import Radio

TECHNOLOGIES = {
    "gsm": "gsm", "gprs": "gsm", "edge": "gsm", "2g": "gsm",
    "wcdma": "wcdma", "umts": "wcdma", "hspa": "wcdma", "hspa+": "wcdma", "hsdpa": "wcdma", "hsupa": "wcdma",
    "td-scdma": "wcdma", "tdscdma": "wcdma", "3g": "wcdma",
    "lte": "lte", "nbiot": "lte", "nb-iot": "lte", "4g": "lte",
    "nr": "nr", "5g": "nr",
    "cdma": "cdma",
}  # fmt: skip
NO_IDENTITY = "cells without a full identity"


class Limits(NamedTuple):
    """The highest valid values. Modems write the next one up, or a larger one, for "unknown"."""

    area: int
    cell: int
    asu: int
    db_an_asu: int
    dbm_at_zero_asu: int


LIMITS = {
    "gsm": Limits(65_533, 65_534, 31, 2, -113),
    "wcdma": Limits(65_533, 2**28 - 2, 96, 1, -120),  # RSCP by 3GPP TS 27.007, as Android gives it
    "lte": Limits(65_533, 2**28 - 2, 97, 1, -140),
    "nr": Limits(2**24 - 1, 2**36 - 1, 97, 1, -140),
    "cdma": Limits(65_535, 65_535, 0, 0, 0),
}
MAX_MCC = MAX_MNC = 999
MAX_CDMA_SYSTEM = 32_767
_UNKNOWN_IN_32_BITS = (2**31 - 1, 2**32 - 1)


class Cell(NamedTuple):
    """For CDMA, the last three are the system, network and base station, and `mcc` is 0: its ids need none."""

    technology: str
    mcc: int
    mnc: int
    area: int
    cell: int

    @classmethod
    def of(cls, technology: str | None, *codes: float | None) -> "Cell":
        """From the four numbers as a device gave them."""
        mcc, mnc, area, cell = (-1 if code is None else int(code) for code in codes)
        if technology in (None, "gsm"):  # the label is often a default, and the number too long for it
            technology = "wcdma" if cell > LIMITS["gsm"].cell + 1 else "gsm"
            if cell > LIMITS["wcdma"].cell + 1 and cell not in _UNKNOWN_IN_32_BITS:
                technology = "nr"
        return cls(str(technology), 0 if technology == "cdma" else mcc, mnc, area, cell)

    @classmethod
    def named(cls, id_: str) -> "Cell":
        technology, *codes = id_.split(":")
        return cls(technology, *map(int, codes))

    @property
    def id(self) -> str:
        return f"{self.area_id}:{self.cell}"

    @property
    def area_id(self) -> str:
        return f"{self.technology}:{self.mcc}:{self.mnc}:{self.area}"

    @property
    def has_area(self) -> bool:
        if self.technology == "cdma":
            return 0 <= self.mnc <= MAX_CDMA_SYSTEM and 0 <= self.area <= LIMITS["cdma"].area
        return 0 < self.mcc <= MAX_MCC and 0 <= self.mnc <= MAX_MNC and 0 < self.area <= LIMITS[self.technology].area

    @property
    def is_whole(self) -> bool:
        return self.has_area and 0 < self.cell <= LIMITS[self.technology].cell

    def spellings(self) -> list["Cell"]:
        """This cell under each technology that its numbers allow, its own first. Trackers call every cell GSM."""
        cells = (
            self._replace(technology=name) for name in dict.fromkeys((self.technology, "lte", "wcdma", "gsm", "nr"))
        )
        return [cell for cell in cells if cell.is_whole]


def dbm_of_asu(technology: str, asu: float) -> float | None:
    limits = LIMITS[technology]
    return limits.dbm_at_zero_asu + limits.db_an_asu * asu if 0 <= asu <= limits.asu and limits.asu else None


def radio_of_id(id_: str, stated: str | None) -> Radio:
    """For tables that have no column for it."""
    technology, colon, _ = id_.lower().partition(":")
    return Radio.named(stated or ("cell" if colon and technology in LIMITS else "wifi"))
