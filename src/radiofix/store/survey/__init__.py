"""A site's survey and what lies beside it: scans, imports, towers, taps and test walks."""
