"""Use cases of the transmitter monitor."""
