"""Every route with every role. A new route needs a line in ALLOWED."""

import re

import pytest
from litestar.handlers import HTTPRouteHandler
from support.servers import SITE
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from radiofix.runtime.settings import Settings
from radiofix.server.app import App
from radiofix.server.routes import HANDLERS, find3
from radiofix.server.web.pages import PAGES

CALLERS = {"-": None, "u": "ursula", "i": "ines", "a": "adam"}  # anonymous, user, installer, administrator
ALLOWED = {
    "GET /healthz": "-uia",
    "GET /readyz": "-uia",
    "GET /openapi.json": "-uia",
    "GET /docs": "-uia",
    "GET /docs/{file}": "-uia",
    "POST /api/v1/setup": "-uia",
    "POST /api/v1/session": "-uia",
    # Pages take no credentials but a session, and lead everyone else to sign in (tests/web says who sees which)
    **{f"GET {path}": "-uia" for path in ("/", "/signin", "/setup", "/static/{file}")},
    **{f"GET {page.path.replace(':str', '')}": "-uia" for page in PAGES},
    # Localize and track one's own person
    "POST /api/v1/locate": "u",
    "POST /api/v1/locate/batch": "u",
    "GET /api/v1/me/devices": "u",
    "DELETE /api/v1/me/devices/{device}": "u",
    "GET /api/v1/me/devices/{device}/track": "u",
    "GET /api/v1/me/devices/{device}/export": "u",
    "GET /api/v1/me/devices/{device}/scan": "u",
    "PUT /api/v1/me/history": "u",
    "DELETE /api/v1/me/history": "uia",  # also after losing the role
    "GET /api/v1/me/refusals": "u",
    # Fill the database
    "POST /api/v1/sites/{site}/scans": "ia",
    "GET /api/v1/sites/{site}/scans": "ia",
    "GET /api/v1/sites/{site}/imports": "ia",
    "DELETE /api/v1/sites/{site}/imports/{import_id}": "ia",
    "PATCH /api/v1/sites/{site}": "ia",
    "DELETE /api/v1/sites/{site}": "ia",
    "GET /api/v1/sites/{site}/transmitters": "ia",
    "GET /api/v1/sites/{site}/transmitter-changes": "ia",
    "POST /api/v1/sites/{site}/transmitter-actions": "ia",
    "GET /api/v1/sites/{site}/transmitter-lists": "ia",
    "PUT /api/v1/sites/{site}/transmitter-lists": "ia",
    "POST /api/v1/sites/{site}/transmitters": "ia",
    "POST /api/v1/sites/{site}/inventory": "ia",
    "GET /api/v1/sites/{site}/advice": "ia",
    "GET /api/v1/sites/{site}/inventory": "ia",
    "GET /api/v1/sites/{site}/inventory.csv": "ia",
    "PATCH /api/v1/sites/{site}/inventory": "ia",
    "GET /api/v1/sites/{site}/health": "ia",
    "PUT /api/v1/sites/{site}/georeference": "ia",
    "DELETE /api/v1/sites/{site}/georeference": "ia",
    "GET /api/v1/sites/{site}/policy": "ia",
    "PUT /api/v1/sites/{site}/policy": "i",
    "POST /api/v1/sites": "ia",
    "POST /api/v1/sites/{site}/plans": "ia",
    "PUT /api/v1/sites/{site}/plans/{plan}": "ia",
    "DELETE /api/v1/sites/{site}/plans/{plan}": "ia",
    "PUT /api/v1/sites/{site}/plan-order": "ia",
    "PATCH /api/v1/sites/{site}/places": "ia",
    "POST /api/v1/sites/{site}/outlines": "ia",
    "DELETE /api/v1/sites/{site}/outlines": "ia",
    "POST /api/v1/sites/{site}/zone-imports": "ia",
    **dict.fromkeys(["GET /api/v1/me/lessons", "POST /api/v1/me/lessons", "DELETE /api/v1/me/lessons/{asset}"], "ia"),
    "POST /api/v1/sites/{site}/file-previews": "ia",
    "POST /api/v1/sites/{site}/files": "ia",
    "GET /api/v1/sites/{site}/tap-logs": "ia",
    "GET /api/v1/sites/{site}/tap-logs/{log}": "ia",
    "GET /api/v1/sites/{site}/imports/{import_id}/scans": "ia",
    "GET /api/v1/sites/{site}/test-walks/{walk}/scans": "ia",
    "POST /api/v1/sites/{site}/tap-logs": "ia",
    "PUT /api/v1/sites/{site}/tap-logs/{log}": "ia",
    "DELETE /api/v1/sites/{site}/tap-logs/{log}": "ia",
    "POST /api/v1/sites/{site}/tap-logs/{log}/scans": "ia",
    "GET /api/v1/sites/{site}/heat/coverage": "ia",
    "GET /api/v1/sites/{site}/heat/signal": "ia",
    "GET /api/v1/sites/{site}/heat/error": "ia",
    "POST /api/v1/sites/{site}/cross-validation": "ia",
    "GET /api/v1/sites/{site}/test-walks": "ia",
    "DELETE /api/v1/sites/{site}/test-walks/{walk}": "ia",
    "GET /api/v1/sites/{site}/acceptance": "ia",
    # Monitor
    "GET /api/v1/activity": "a",
    "GET /api/v1/basemap": "a",
    "PUT /api/v1/basemap": "a",
    "GET /metrics": "a",
    "GET /api/v1/audit": "a",
    "GET /api/v1/errors": "a",
    # Manage accounts (test_accounts.py says whose) and assets
    "GET /api/v1/users": "ia",
    "POST /api/v1/users": "ia",
    "PATCH /api/v1/users/{user}": "ia",
    "DELETE /api/v1/users/{user}": "ia",
    "PUT /api/v1/users/{user}/roles": "ia",
    "PUT /api/v1/users/{user}/password": "ia",
    "GET /api/v1/users/{user}/keys": "ia",
    "POST /api/v1/users/{user}/keys": "ia",
    "DELETE /api/v1/users/{user}/keys/{key}": "ia",
    "GET /api/v1/assets": "a",
    "POST /api/v1/assets": "a",
    "PUT /api/v1/asset-history": "a",
    "POST /api/v1/asset-imports": "a",
    "DELETE /api/v1/assets/{asset}": "a",
    # Anyone with an account
    "GET /api/v1/sites": "uia",
    "GET /api/v1/sites/{site}": "uia",
    "GET /api/v1/sites/{site}/places": "uia",
    "GET /api/v1/sites/{site}/layout": "uia",
    "GET /api/v1/sites/{site}/walls": "uia",
    "POST /api/v1/sites/{site}/walls": "ia",
    "PUT /api/v1/sites/{site}/walls": "ia",
    "DELETE /api/v1/sites/{site}/walls": "ia",
    "POST /api/v1/steps": "uia",
    "GET /api/v1/sites/{site}/plans/{plan}/picture": "uia",
    "DELETE /api/v1/session": "uia",
    "GET /api/v1/me": "uia",
    "DELETE /api/v1/me/notices": "uia",
    "PUT /api/v1/me/password": "uia",
    "GET /api/v1/me/keys": "uia",
    "POST /api/v1/me/keys": "uia",
    "DELETE /api/v1/me/keys/{key}": "uia",
    "GET /api/v1/me/assets": "uia",
    "GET /api/v1/me/assets/{asset}/track": "uia",
    **{f"GET /api/v1/me/{path}": "uia" for path in ("visits", "dwell", "occupancy", "dwell-map")},
    "GET /api/v1/asset-history": "uia",
    **dict.fromkeys(["GET /api/v1/rules", "POST /api/v1/rules", "DELETE /api/v1/rules/{rule}"], "uia"),
    "GET /api/v1/webhooks": "uia",
    "POST /api/v1/webhooks": "uia",
    "DELETE /api/v1/webhooks/{webhook}": "uia",
    "POST /api/v1/me/pairings": "uia",
    "POST /api/v1/pair": "-uia",
    "GET /api/v1/me/stations": "uia",
    "DELETE /api/v1/me/stations/{station}": "uia",
    "POST /api/v1/me/stations/{station}/measurements": "uia",
    "GET /api/v1/me/measurements/{measurement}": "uia",
    "POST /api/v1/me/measurements/{measurement}/stop": "uia",
    "GET /api/v1/station/order": "uia",
    "POST /api/v1/station/measurements/{measurement}": "uia",
    "GET /radiofix-station.pyz": "-uia",
    "POST /api/v1/errors": "uia",
    "WEBSOCKET /api/v1/stream": "uia",
    # Other programs' protocols
    "GET /api/v1/sites/{site}/submissions": "ia",
    "GET /api/v1/me/families": "uia",
    "POST /api/v1/me/families": "uia",
    "DELETE /api/v1/me/families/{family}": "uia",
    "POST /api/v1/me/stations": "a",
    "GET /api/v1/me/mqtt": "uia",
    "PUT /api/v1/me/mqtt": "uia",
    **{f"{method} {at}/v1/geolocate": "u" for method in ("GET", "POST") for at in ("", "/geolocation")},
    **{f"OPTIONS {at}/v1/geolocate": "-uia" for at in ("", "/geolocation")},
    **{f"POST {path}": "ia" for path in ("/v2/geosubmit", "/v1/geosubmit", "/v1/submit")},
    **{f"OPTIONS {path}": "-uia" for path in ("/v2/geosubmit", "/v1/geosubmit", "/v1/submit")},
    # These also want a gateway key (test_fleets.py)
    **dict.fromkeys(["GET /osmand", "POST /osmand", "POST /traccar", "POST /api/v1/tag-reports"], "u"),
    # FIND3's credential is the family's name (test_find3.py)
    **{f"POST /{path}": "-uia" for path in ("data", "classify", "learn", "track", "passive")},
    "POST /api/v1/settings/passive": "-uia",
    **{f"GET /api/v1/{path}/{{family}}": "-uia" for path in ("locations", "by_location", "devices", "calibrate")},
    **{f"GET /api/v1/{path}/{{family}}/{{device}}": "-uia" for path in ("location", "location_basic")},
    **dict.fromkeys(["GET /now", "GET /ping", "GET /view/location/{family}/{device}"], "-uia"),
    **{f"OPTIONS {path.replace(':str', '')}": "-uia" for each in find3.HANDLERS[:-1] for path in each.paths},
    "WEBSOCKET /ws": "",
}


def test_every_route_is_listed():
    declared = {
        f"{method} {re.sub(r':[a-z]+}', '}', path)}"
        for handler in HANDLERS
        for path in handler.paths
        for method in getattr(handler, "http_methods", ["WEBSOCKET"])
    }
    assert declared == set(ALLOWED)


def test_each_route_admits_its_roles_and_no_other(sqlite_server):
    admitted = dict.fromkeys(ALLOWED, "")
    for letter, name in CALLERS.items():
        client = sqlite_server.client(name)
        for route in ALLOWED:
            method, path = route.split()
            # Nothing is named 999, so an admitted request changes nothing.
            path = re.sub("{.*?}", "999", path.replace("{site}", "999" if method == "DELETE" else SITE))
            if method == "WEBSOCKET":
                status = _handshake(client.build_request("GET", path), client.auth)
            else:
                response = client.request(method, path)
                status = 401 if "keyInvalid" in response.text else response.status_code
            assert status < 500, route
            admitted[route] += letter * (status not in (401, 403))
    assert admitted == ALLOWED


def _handshake(request, auth):
    headers = {"Authorization": next(auth.auth_flow(request)).headers["Authorization"]} if auth else {}
    try:
        with connect(str(request.url).replace("http", "ws", 1), additional_headers=headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_a_route_without_rules_stops_the_server_from_starting(tmp_path):
    @HTTPRouteHandler("/open", http_method="GET")
    async def forgotten() -> None: ...

    with pytest.raises(TypeError, match="forgotten"):
        App(Settings(database=str(tmp_path / "radiofix.db")), handlers=[forgotten])
