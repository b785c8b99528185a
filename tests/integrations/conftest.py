from support.broker import mosquitto  # noqa: F401
from support.deployment import cluster, tls  # noqa: F401
from support.servers import scans, server, shared_server, sqlite_server  # noqa: F401
