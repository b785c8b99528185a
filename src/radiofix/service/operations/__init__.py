"""What an administrator watches and keeps: counters, activity, logs and backups."""
