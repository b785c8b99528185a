"""What people see and set of the other programs' protocols."""

import asyncio
from typing import Annotated

from litestar.params import JSONBody, QueryParameter

from radiofix.integrations import find3_families
from radiofix.integrations.mqtt import consent
from radiofix.schemas.accounts import Page
from radiofix.schemas.protocols import SUBMISSION_DAYS_KEPT, Family, MqttConsent, MqttStatus, NewFamily, Submissions
from radiofix.server.calls import API, SITE, Call, PathId, PathName, route
from radiofix.service.surveys.submissions import summarise


@route("GET", f"{SITE}/submissions", "survey")
def submissions(
    request: Call, site: PathName, days: Annotated[int, QueryParameter(ge=1, le=SUBMISSION_DAYS_KEPT)] = 30
) -> Submissions:
    """What phones and fleets submitted, what was skipped and why, and the running accuracy."""
    return summarise(request.database, request.caller, site, days)


@route("GET", f"{API}/me/families", "account")
def list_families(request: Call) -> Page[Family]:
    """Your FIND3 families."""
    return find3_families.list_families(request.database, request.caller.name)


@route("POST", f"{API}/me/families", "account", status_code=201)
async def add_family(request: Call, data: JSONBody[NewFamily]) -> Family:
    """Add a FIND3 family. Its name is a secret, and is shown only now."""
    if data.name:  # being told that a name is in use is a way to guess it
        request.adapters.find3.charge_a_name(request.caller.user_id)
    return await asyncio.to_thread(
        find3_families.add_family, request.database, request.caller, request.caller.name, data
    )


@route("DELETE", API + "/me/families/{family:int}", "account")
def remove_family(request: Call, family: PathId) -> None:
    """Remove a FIND3 family. What it has learnt stays."""
    find3_families.remove_family(request.database, request.caller, request.caller.name, family)


@route("GET", f"{API}/me/mqtt", "account")
def mqtt(request: Call) -> MqttStatus:
    """What you allow over MQTT, and the state of the broker."""
    return consent.status_of(request.database, request.caller, request.worker.settings.broker)


@route("PUT", f"{API}/me/mqtt", "account")
def set_mqtt(request: Call, data: JSONBody[MqttConsent]) -> MqttStatus:
    """Say what you allow over MQTT. What you leave out is withdrawn."""
    consent.give(request.database, request.caller, data)
    return consent.status_of(request.database, request.caller, request.worker.settings.broker)


HANDLERS = [submissions, list_families, add_family, remove_family, mqtt, set_mqtt]
