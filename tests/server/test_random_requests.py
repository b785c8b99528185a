"""Schemathesis makes valid and invalid requests from the OpenAPI document. RADIOFIX_FUZZ_EXAMPLES asks for more."""

import os

import hypothesis
import schemathesis
from support.servers import PASSWORD, SITE, in_thread, populate

from radiofix.integrations.webhook_sender import WebhookSender
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.users import add_user

EXAMPLES = int(os.environ.get("RADIOFIX_FUZZ_EXAMPLES", "4"))
# So that requests get past "not found".
EXISTING = {"site": SITE, "user": "umar", "key": 999}


def test_no_request_is_a_server_error(postgres_url, tmp_path, monkeypatch):
    """On the database that is stricter about text and numbers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(WebhookSender, "deliver", lambda _: None)  # nothing may call the URLs that are made up here
    populate(postgres_url)
    with Database(postgres_url) as database:
        add_user(database, OPERATOR, "everything", ["user", "installer", "administrator"], PASSWORD)
    with in_thread(postgres_url) as server:
        headers, answered = {"Authorization": f"Bearer {server.key('everything')}"}, []
        schema = schemathesis.openapi.from_dict(server.client().get("/openapi.json").json())
        operations = [each.ok() for each in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda each: each.method.upper() in ("PATCH", "DELETE")):
            cases = [operation.as_strategy(mode) for mode in schemathesis.GenerationMode]

            @hypothesis.settings(
                max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck), phases=["generate"]
            )
            @hypothesis.given(hypothesis.strategies.one_of(cases))
            def send(case):
                for known in ({}, {name: EXISTING[name] for name in case.path_parameters if name in EXISTING}):
                    case.path_parameters.update(known)
                    answered.append((case.call(base_url=server.url, headers=headers).status_code, repr(case)))

            send()
    assert [each for each in answered if each[0] >= 500] == []
    assert {200, 201, 404, 422} <= {status for status, _ in answered}
