"""A number that changes with our own source, for whatever must be made anew when the code that made it changes."""

import zlib
from pathlib import Path


def source_digest(*packages: str) -> int:
    root = Path(__file__).parent.parent
    paths = sorted(path for package in packages for path in (root / package).rglob("*.py"))
    return zlib.crc32("".join(path.read_text(encoding="utf-8") for path in paths).encode())
