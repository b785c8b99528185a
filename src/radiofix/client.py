"""A small client for the HTTP API.

>>> with Client("https://radiofix.example", key="rfx_...") as client:
...     fix = client.locate({"wifi": [{"id": "00:00:5e:00:53:10", "rssi_dbm": -58}]})
"""

import gzip
import ssl
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from radiofix.errors import RadiofixError
from radiofix.model.structs import Fix, Scan
from radiofix.schemas.accounts import Page
from radiofix.schemas.messages import Asset, Device, Failure, FixList, Problem, Sighting, Stored

T = TypeVar("T")
ScanLike = Scan | dict[str, Any]

_SCANS_A_BATCH = 1000
_GZIP_FROM_BYTES = 2**20
_IN_MEMORY_BYTES = 16 * 2**20
_STORING_S = 3600  # a city takes minutes


class ApiError(RadiofixError):
    """The server refused. Failures to reach it are httpx's own errors."""

    def __init__(self, status: int, problem: Problem) -> None:
        super().__init__(problem.message)
        self.status, self.code, self.field = status, problem.code, problem.field


class Client:
    """Give a `key`, or `auth=(name, password)`. Options are the parameters of `POST /api/v1/locate`."""

    def __init__(
        self, url: str, *, key: str | None = None, auth: tuple[str, str] | None = None,
        verify: ssl.SSLContext | bool = True, timeout_s: float = 120,
    ) -> None:  # fmt: skip
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        base_url = f"{url.rstrip('/')}/api/v1"
        self._http = httpx.Client(base_url=base_url, headers=headers, auth=auth, verify=verify, timeout=timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def locate(self, scan: ScanLike, **options: Any) -> Fix:
        return self.call("POST", "/locate", Fix, scan, **options)

    def locate_burst(self, scans: Iterable[ScanLike], **options: Any) -> Fix:
        """One fix from several scans taken standing still."""
        return self.call("POST", "/locate", Fix, {"scans": list(scans)}, **options)

    def locate_batch(self, scans: Iterable[ScanLike], **options: Any) -> list[Fix]:
        """One fix for each scan. They go in several requests, unless an option ties a trace's scans together."""
        size = None if any(options.get(name) for name in ("burst", "track", "smooth")) else _SCANS_A_BATCH
        fixes, rest = [], iter(scans)
        while part := list(islice(rest, size)):
            fixes += self.call("POST", "/locate/batch", FixList, {"scans": part}, **options).fixes
        return fixes

    def upload(self, site: str, scans: Iterable[ScanLike], source: str | None = None) -> Stored:
        """All or none. They go through a temporary file, so they may come slowly, and need not fit in memory."""
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1) as lines:
                lines.writelines(msgspec.json.encode(scan) + b"\n" for scan in scans)
            headers = {"Content-Type": "application/x-ndjson", "Content-Length": str(file.tell())}
            file.seek(0)
            response = self._http.post(
                f"/sites/{quote(site, '')}/scans",
                content=iter(partial(file.read, _GZIP_FROM_BYTES), b""),
                params={"source": source} if source else {},
                headers=headers | {"Content-Encoding": "gzip"},
                timeout=httpx.Timeout(self._http.timeout.write, read=_STORING_S),
            )
        return _answer(response, Stored)

    def undo(self, site: str, import_id: int) -> int:
        """Returns how many scans were removed."""
        return self.call("DELETE", f"/sites/{quote(site, '')}/imports/{import_id}", dict[str, int])["removed"]

    def devices(self) -> Iterator[Device]:
        return self.pages("/me/devices", Device)

    def track(self, device: str) -> Iterator[Sighting]:
        return self.pages(f"/me/devices/{quote(device, '')}/track", Sighting)

    def assets(self) -> Iterator[Asset]:
        return self.pages("/me/assets", Asset)

    def pages(self, path: str, item: type[T]) -> Iterator[T]:
        """Every item of any list."""
        page: Page[T] | None = None
        while page is None or page.next:
            page = self.call("GET", path, Page[item], cursor=page and page.next, limit=1000)  # type: ignore[valid-type]
            yield from page.items

    def call(self, method: str, path: str, returns: type[T], body: Any = None, /, **query: Any) -> T:
        """Any route under /api/v1, with its answer decoded as `returns`."""
        content, headers = None if body is None else msgspec.json.encode(body), {}
        if content and len(content) > _GZIP_FROM_BYTES:
            content, headers = gzip.compress(content, 1), {"Content-Encoding": "gzip"}
        given = {name: value for name, value in query.items() if value is not None}
        return _answer(self._http.request(method, path, content=content, params=given, headers=headers), returns)


def _answer(response: httpx.Response, returns: type[T]) -> T:
    if response.is_success:
        return msgspec.json.decode(response.content or b"null", type=returns)
    try:
        problem = msgspec.json.decode(response.content, type=Failure).error
    except msgspec.DecodeError:  # a proxy's own page
        problem = Problem("unknown", f"{response.status_code} {response.reason_phrase}")
    raise ApiError(response.status_code, problem)
