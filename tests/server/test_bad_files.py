"""An upload that cannot be read is refused in words that suit the API, and nothing of it is stored."""

import gzip

from support.sample_files import LONG, parquet
from support.servers import SITE

OFFICE = f"/api/v1/sites/{SITE}"


def test_a_bad_upload_gets_its_cause(server):
    surveyor = server.client("ines")
    before = surveyor.get(f"{OFFICE}/imports").raise_for_status().json()
    for content, cause in (
        (parquet(LONG)[:-20], "damaged Parquet file"),
        (gzip.compress(LONG.encode() + b"\n" * 11_000_000), "more than 10,000,000 rows, counting empty ones; split it"),
        (b"id,x,y,Sender,rssi\n1,1,2,hall,-50\n2,1,2,dock,-60", "'id' or 'Sender'; say which with `column=id=NAME`"),
    ):
        answer = surveyor.post(f"{OFFICE}/files", content=content)
        assert (answer.status_code, cause in answer.text) == (422, True)
    assert surveyor.get(f"{OFFICE}/imports").json() == before
