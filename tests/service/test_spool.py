import pytest
from support import at, heard, scans_of

from radiofix.errors import InputError
from radiofix.service.surveys import spool
from radiofix.service.surveys.imports import Upload, import_surveys, survey_batches
from radiofix.service.surveys.spool import Spool


@pytest.fixture(autouse=True)
def small_parts_on_disk(monkeypatch):
    monkeypatch.setattr(spool, "_PART_SCANS", 2)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 1)


def one_at_a_time(lines):
    return Upload("upload", Spool(scans_of([line]) for line in lines))


def test_a_survey_in_parts_is_the_same_survey_repeats_included(database):
    lines = [at(number % 3, 0, "Étage", **{f"ap{number % 3}": -50}) for number in range(7)]
    (first,) = import_surveys(database, "office", [one_at_a_time(lines)])
    (again,) = import_surveys(database, "office", [Upload("upload", scans_of(lines))])
    assert (first.scans, first.added, again.added) == (7, 7, 0)
    assert [scan for batch in survey_batches(database, "office") for scan in batch] == list(scans_of(lines))


@pytest.mark.parametrize(
    ("last", "message"), [(heard(a=-50), "scan 5 has neither"), ({"position": {"lat": 1, "lon": 1}}, "cannot mix")]
)
def test_a_fault_in_a_later_part_is_found(database, last, message):
    with pytest.raises(InputError, match=message):
        import_surveys(database, "office", [one_at_a_time([at(0, 0, a=-50)] * 4 + [last])])
