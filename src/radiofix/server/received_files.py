"""Bodies that may be too large for memory."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from radiofix.errors import DiskFullError
from radiofix.server.calls import Call


@asynccontextmanager
async def received(request: Call, limit: int) -> AsyncIterator[Path]:
    """The body as it was sent, in the server's private folder, which is cleared even after a kill."""
    with tempfile.TemporaryDirectory(dir=request.worker.settings.tile_folder) as folder:
        path = Path(folder) / "upload"
        try:
            with path.open("wb") as file:
                async for part in request.parts(limit):
                    await asyncio.to_thread(file.write, part)
        except OSError as error:
            raise DiskFullError(f"the server cannot keep the upload in its TMPDIR: {error.strerror}") from None
        yield path
