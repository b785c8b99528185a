"""Other programs' protocols, as adapters over `runtime.locate_requests` and the service layer."""
