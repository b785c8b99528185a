"""Ranges in the store, on both databases."""

from support import scans_of

from radiofix.service.surveys.imports import Upload, import_surveys, list_imports, survey_batches

LEVELS = {"position": {"x_m": 1, "y_m": 2}, "wifi": [{"id": "a", "rssi_dbm": -50}, {"id": "b", "rssi_dbm": -60}]}
RANGES = LEVELS | {
    "wifi": [{"id": "a", "rssi_dbm": -50, "range_m": 3.5, "range_sd_m": 0.5}, {"id": "b", "rssi_dbm": -60}],
    "uwb": [{"id": "anchor", "range_m": 4.12}],
}


def added(database, *scans):
    import_surveys(database, "depot", [Upload("upload", scans_of(scans))])
    return list_imports(database, "depot")[-1].added


def test_ranges_come_back_and_are_stored_once(database):
    other = RANGES | {"uwb": [{"id": "anchor", "range_m": 4.2}]}
    assert [added(database, RANGES), added(database, RANGES, other)] == [1, 1]
    assert [scan for batch in survey_batches(database, "depot") for scan in batch] == list(scans_of([RANGES, other]))


def test_a_file_whose_ranges_were_once_dropped_adds_nothing(database):
    assert [added(database, LEVELS), added(database, RANGES)] == [1, 0]
