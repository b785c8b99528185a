"""A site's stored map: building, loading, calibrating and measuring it."""
