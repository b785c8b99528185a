"""Scans, transmitter ids, frames, fixes and options: the values every other layer shares."""
