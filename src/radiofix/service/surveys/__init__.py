"""Putting scans into a site's survey, and taking them out again."""
