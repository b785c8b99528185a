"""`radiofix serve`."""

from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.arguments import Db, database_location
from radiofix.cli.output import warn


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="Beyond loopback, it needs TLS or --allow-http.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 picks a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer requests.")] = 1,
    cert: Annotated[Path | None, typer.Option(help="A PEM certificate chain, for TLS.")] = None,
    key: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
    allow_http: Annotated[
        bool, typer.Option("--allow-http", help="Serve beyond loopback without TLS: for a proxy, or a trusted LAN.")
    ] = False,
    proxy: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Believe this proxy's X-Forwarded headers. Repeatable.")
    ] = None,
    rate_limit: Annotated[
        float | None, typer.Option(min=0.01, help="Requests or scans a second, for each account in each worker.")
    ] = None,
    webhook_network: Annotated[
        list[str] | None, typer.Option(metavar="NETWORK", help="Let webhooks reach this private network. Repeatable.")
    ] = None,
    mqtt: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="RADIOFIX_MQTT", help="A broker, as mqtt[s]://USER:PASSWORD@HOST:PORT."),
    ] = None,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log each request's route and status.")] = False,
    monitor: Annotated[bool, typer.Option(help="Look for moved transmitters in the scans that are located.")] = True,
    db: Db = None,
) -> None:
    """Run the server."""
    from dataclasses import replace

    from radiofix.runtime.mqtt_broker import Broker
    from radiofix.runtime.settings import Settings
    from radiofix.server import running

    settings = Settings(
        database=database_location(context),
        webhook_networks=tuple(webhook_network or ()),
        access_log=access_log,
        monitor=monitor,
    )
    if mqtt:
        settings = replace(settings, broker=Broker.of(mqtt))
    if rate_limit:
        settings = replace(settings, rate_per_s=rate_limit, burst=1 + 2 * rate_limit)
    listening = running.Listening(
        host=host, port=port, workers=workers, cert=cert, key=key, allow_http=allow_http, proxies=proxy or ()
    )
    running.serve(settings, listening, announce)


def announce(url: str, setup_link: str | None) -> None:
    warn(f"Serving on {url} (the API is described at {url}/docs)")
    if setup_link:
        warn(f"Nobody can sign in until there is an installer. Make one at {setup_link}")
        warn("or with: radiofix user add NAME --role installer")
