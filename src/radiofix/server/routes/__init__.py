"""Every route. Each module lists its own in `HANDLERS`."""

from litestar.handlers import BaseRouteHandler

from radiofix.server.routes import (
    accounts,
    assets,
    description,
    devices,
    events,
    fieldwork,
    find3,
    fleets,
    geolocation,
    history,
    integrations,
    inventory,
    locate,
    operations,
    plans,
    rules,
    sessions,
    sites,
    stations,
    surveys,
    transmitters,
)
from radiofix.server.web import pages

HANDLERS: list[BaseRouteHandler] = [
    *locate.HANDLERS,
    *surveys.HANDLERS,
    *sites.HANDLERS,
    *transmitters.HANDLERS,
    *inventory.HANDLERS,
    *plans.HANDLERS,
    *fieldwork.HANDLERS,
    *devices.HANDLERS,
    *stations.HANDLERS,
    *assets.HANDLERS,
    *history.HANDLERS,
    *events.HANDLERS,
    *rules.HANDLERS,
    *integrations.HANDLERS,
    *geolocation.HANDLERS,
    *fleets.HANDLERS,
    *find3.HANDLERS,
    *accounts.HANDLERS,
    *sessions.HANDLERS,
    *operations.HANDLERS,
    *description.HANDLERS,
    *pages.HANDLERS,
]
