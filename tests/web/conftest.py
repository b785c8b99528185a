from browsing import browser, screen, visitor  # noqa: F401
from serving import scans, server, sqlite_server  # noqa: F401
from stations import programs  # noqa: F401
