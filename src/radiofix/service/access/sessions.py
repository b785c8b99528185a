"""A browser's session is a key that expires, held in a cookie. It may do what its account's password may."""

from radiofix.schemas.accounts import NewKey
from radiofix.service import Database
from radiofix.service.access.callers import Caller, changing_access
from radiofix.service.access.keys import add_key
from radiofix.service.operations.logs import audit
from radiofix.store import accounts

LIFETIME_S = 7 * 86_400
# Marks in a User-Agent header. Each browser also names those it descends from, so the first that is there counts.
_BROWSERS = {
    "Edg": "Edge", "OPR/": "Opera", "SamsungBrowser": "Samsung Internet", "Firefox": "Firefox", "FxiOS": "Firefox",
    "Chrome": "Chrome", "CriOS": "Chrome", "Safari": "Safari",
}  # fmt: skip
_SYSTEMS = {
    "Android": "Android", "iPhone": "iPhone", "iPad": "iPad", "CrOS": "ChromeOS", "Windows": "Windows",
    "Macintosh": "macOS", "Linux": "Linux",
}  # fmt: skip


def start_session(database: Database, caller: Caller, user_agent: str) -> str:
    wanted = NewKey(_label(user_agent), expires_in_s=LIFETIME_S)
    with changing_access(database) as connection:
        key, secret = add_key(connection, caller, caller.user_id, wanted, caller.scopes, session=True)
        audit(connection, caller, "user.sign_in", caller.name, f"session {key.id}: {key.label}")
    return secret


def end_session(database: Database, caller: Caller) -> None:
    with changing_access(database) as connection:
        if (key := accounts.key(connection, caller.key_id)) and key.session:
            accounts.revoke_keys(connection, [key.id])
            audit(connection, caller, "user.sign_out", caller.name, f"session {key.id}: {key.label}")


def _label(user_agent: str) -> str:
    browser = next((name for mark, name in _BROWSERS.items() if mark in user_agent), "Browser")
    system = next((name for mark, name in _SYSTEMS.items() if mark in user_agent), None)
    return f"{browser} on {system}" if system else browser
