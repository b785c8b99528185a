"""Writers of scans, tracks and coverage."""
