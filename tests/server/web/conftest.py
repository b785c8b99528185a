from support.browser import browser, screen, visitor  # noqa: F401
from support.servers import scans, server, sqlite_server  # noqa: F401
from support.stations import programs  # noqa: F401
