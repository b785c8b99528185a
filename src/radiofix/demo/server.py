"""The demo's server: one process on loopback, with a database of its own that goes when it stops."""

import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from radiofix.demo.devices import Cast, Move
from radiofix.demo.installation import USER, stage
from radiofix.runtime.settings import Settings
from radiofix.server import running
from radiofix.server.app import App
from radiofix.server.calls import API, route
from radiofix.server.routes import HANDLERS
from radiofix.service import Database, Progress


def serve_demo(
    port: int, progress_bar: Callable[[], AbstractContextManager[Progress]], announce: Callable[[str], None]
) -> None:
    """Until SIGINT or SIGTERM. `announce` is told the link that signs in."""
    listening, cast, stop = running.Listening(port=port), Cast(), threading.Event()

    @route("POST", f"{API}/demo/move", "survey", include_in_schema=False)
    def move() -> Move:
        return cast.move_an_access_point()

    with running.bind(listening) as listener, tempfile.TemporaryDirectory(prefix="radiofix-demo-") as folder:
        settings = Settings(database=str(Path(folder) / "demo.db"), demo=True)
        with Database(settings.database) as database, progress_bar() as progress:
            secrets = stage(database, progress)
        url = f"http://{listening.host}:{listener.getsockname()[1]}"
        app = App(settings, handlers=[*HANDLERS, move])
        threading.Thread(target=cast.play, args=(url, secrets, stop), daemon=True).start()
        announce(f"{url}/signin#{USER}:{secrets.password}")
        try:
            running.run_here(running.configure(lambda: app, listening, log_level="warning"), listener)
        finally:
            stop.set()
