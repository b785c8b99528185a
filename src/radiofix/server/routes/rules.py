"""Rules about the assets that are shared with the caller."""

from litestar.params import JSONBody

from radiofix.schemas.accounts import Page
from radiofix.schemas.rules import NewRule, Rule
from radiofix.server.calls import API, Call, PathId, route
from radiofix.service import rules


@route("GET", f"{API}/rules", "assets")
def list_rules(request: Call) -> Page[Rule]:
    """List your rules."""
    return rules.list_rules(request.database, request.caller)


@route("POST", f"{API}/rules", "assets", status_code=201)
def add_rule(request: Call, data: JSONBody[NewRule]) -> Rule:
    """Add a rule.

    Each occurrence is sent once, as an event of type `rule`, to your streams, webhooks and MQTT topics.
    """
    return rules.add_rule(request.database, request.caller, data)


@route("DELETE", API + "/rules/{rule:int}", "assets")
def remove_rule(request: Call, rule: PathId) -> None:
    """Remove a rule."""
    rules.remove_rule(request.database, request.caller, rule)


HANDLERS = [list_rules, add_rule, remove_rule]
