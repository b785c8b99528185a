"""The station's package as one file that Python runs."""

import io
import shutil
import tempfile
import zipapp
from functools import cache
from importlib import resources
from pathlib import Path


@cache
def station_archive() -> bytes:
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, resources.as_file(resources.files("radiofix")) as installed:
        package = Path(folder, "radiofix")
        shutil.copytree(installed / "station", package / "station", ignore=shutil.ignore_patterns("__pycache__"))
        (package / "model").mkdir()
        shutil.copy(installed / "model" / "opt_out.py", package / "model")
        for each in (package, package / "model"):
            (each / "__init__.py").touch()
        zipapp.create_archive(folder, archive, "/usr/bin/env python3", "radiofix.station.cli:main", compressed=True)
    return archive.getvalue()
