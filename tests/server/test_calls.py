import threading

from litestar import Litestar
from litestar.params import FromQuery
from litestar.testing import TestClient

from radiofix.server.calls import route


def test_any_number_of_synchronous_handlers_share_a_path_and_run_off_the_event_loop():
    def declared(method):
        def handler(number: FromQuery[int]) -> list[str | int]:
            return [method, number, threading.get_ident()]

        return route(method, "/shared", public=True)(handler)

    @route("GET", "/loop", public=True)
    async def loop() -> int:
        return threading.get_ident()

    methods = ["GET", "PUT", "POST", "PATCH", "DELETE"]
    with TestClient(Litestar([loop, *map(declared, methods)], openapi_config=None, logging_config=None)) as client:
        for method in methods:
            answer = client.request(method, "/shared?number=7").raise_for_status().json()
            assert answer[:2] == [method, 7]
            assert answer[2] != client.get("/loop").json()
