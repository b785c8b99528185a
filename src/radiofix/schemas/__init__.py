"""The records of the API and the site archive, as they appear in JSON."""
