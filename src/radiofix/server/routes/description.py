"""The API's OpenAPI document, and a page to try it on."""

from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import msgspec
from litestar import Litestar, Response
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import OpenAPIConfig
from litestar.params import FromPath
from litestar.response import File

from radiofix.model.structs import Scan
from radiofix.schemas.accounts import GRANTS
from radiofix.schemas.messages import Failure
from radiofix.server.calls import API, Call, Rules, route

_SWAGGER = Path(str(find_spec("swagger_ui").origin)).parent / "static"  # type: ignore[union-attr]
_REFERENCE = "#/components/schemas/{name}"
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>radiofix API</title><link rel="icon" href="data:,"><link rel="stylesheet" href="/docs/swagger-ui.css">
<main id="api"></main>
<script src="/docs/swagger-ui-bundle.js"></script><script src="/docs/start.js"></script>
</html>"""
_START = 'SwaggerUIBundle({url: "/openapi.json", dom_id: "#api", validatorUrl: null, defaultModelsExpandDepth: 0});'
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
_EXAMPLE_SCAN = {"wifi": [{"id": "00:00:5e:00:53:10", "rssi_dbm": -58}, {"id": "00:00:5e:00:53:44", "rssi_dbm": -71}]}
_ABOUT = (
    "Positions from the Wi-Fi, cells, beacons and GNSS that a device hears. "
    f"Events also arrive on a WebSocket at `{API}/stream`."
)


@cache
def _document(handlers: tuple[HTTPRouteHandler, ...]) -> bytes:
    """Litestar describes what it parses. The rest comes from each route's rules."""
    config = OpenAPIConfig(title="radiofix", version="1", description=_ABOUT)
    app = Litestar(handlers, request_class=Call, openapi_config=config, logging_config=None)
    document = app.openapi_schema.to_schema()
    schemas = document["components"]["schemas"]

    def schema_of(shape: Any) -> dict[str, Any]:
        (schema,), components = msgspec.json.schema_components([shape], ref_template=_REFERENCE)
        schemas.update(components)
        return schema

    rules_by_id = {each.operation_id: each.opt["rules"] for each in handlers}
    failure = {"description": "An error.", "content": {"application/json": {"schema": schema_of(Failure)}}}
    for operation in (each for path in document["paths"].values() for each in path.values()):
        rules: Rules = rules_by_id[operation["operationId"]]
        operation["responses"].pop("400", None)
        operation["responses"] |= {"4XX": failure, "503": failure}
        operation["security"] = [{"key": []}, {"password": []}] if rules.scopes else []
        operation["description"] = "\n\n".join(_paragraphs(operation, rules))
        if rules.reads:
            content = {
                media: {
                    "schema": {"anyOf": [schema_of(shape) for shape in shapes]} if shapes[1:] else schema_of(shapes[0])
                }
                for media, shapes in rules.reads.items()
            }
            if Scan in rules.reads.get("application/json", ()):
                content["application/json"]["example"] = _EXAMPLE_SCAN
            operation["requestBody"] = {"required": True, "content": content}
        for name, shape in (rules.query or {}).items():
            schema = schema_of(shape)
            description = schema.pop("description", "")
            schema = next(each for each in schema.get("anyOf", [schema]) if each.get("type") != "null")
            schema |= {"items": {"type": "string"}} if schema.get("type") == "array" else {}
            parameter = {"name": name, "in": "query", "description": description, "schema": schema}
            operation.setdefault("parameters", []).append(parameter)
    document["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer"},
        "password": {"type": "http", "scheme": "basic"},
    }
    return msgspec.json.encode(document)


def _paragraphs(operation: dict[str, Any], rules: Rules) -> Iterator[str]:
    if operation.get("description"):
        yield operation["description"]
    if rules.scopes:
        roles = [role for role, scopes in GRANTS.items() if not scopes.isdisjoint(rules.scopes)]
        yield f"Scope: {' or '.join(f'`{scope}`' for scope in rules.scopes)}. Roles: {', '.join(roles)}."


@route("GET", "/openapi.json", public=True, include_in_schema=False)
def openapi(request: Call) -> Response[bytes]:
    every = request.app.handlers  # type: ignore[attr-defined]
    described = tuple(
        each for each in every if isinstance(each, HTTPRouteHandler) and each.include_in_schema is not False
    )
    return Response(_document(described), media_type="application/json")


@route("GET", "/docs", public=True, include_in_schema=False)
async def page() -> Response[str]:
    return Response(_PAGE, media_type="text/html", headers={"Content-Security-Policy": _POLICY})


@route("GET", "/docs/{file:str}", public=True, include_in_schema=False)
async def page_part(file: FromPath[Literal["start.js", "swagger-ui.css", "swagger-ui-bundle.js"]]) -> Response[Any]:
    if file == "start.js":
        return Response(_START, media_type="text/javascript")
    media_type = "text/css" if file.endswith(".css") else "text/javascript"
    return File(_SWAGGER / file, media_type=media_type, headers={"Cache-Control": "max-age=86400"})


HANDLERS = [openapi, page, page_part]
