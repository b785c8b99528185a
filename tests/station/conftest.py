from support.servers import scans, sqlite_server  # noqa: F401
from support.stations import programs  # noqa: F401
