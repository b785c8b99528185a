from radiofix.service.operations.activity import activity_of, sample
from radiofix.store.operations.logs import add_counts

MINUTE_US = 60 * 10**6


def test_counts_fall_in_their_minutes_across_idle_days(database):
    def serve(minute, requests, status="200"):
        with database.write() as connection:
            counts = {("requests", "POST", "/api/v1/locate", status): requests, ("fixes", "ok", "wifi"): requests}
            add_counts(connection, counts | {("durations", "/api/v1/station/order", "+Inf"): 1})
        sample(database, minute * MINUTE_US)

    serve(1, 1000)
    serve(2, 100)
    serve(9001, 3)
    serve(9001, 4)
    serve(9003, 2, "503")
    found = activity_of(database, 5, 9004 * MINUTE_US)
    assert (found.requests, found.failures) == ([0, 7, 0, 2, 0], [0, 0, 0, 2, 0])
    assert (found.sources, found.latency) == ({"wifi": 9}, {})
