"""Running an installation: backups, logs, leases, and the removal of what has expired."""
