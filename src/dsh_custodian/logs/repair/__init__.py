"""Rebuilding a log whose frames or sequence numbers are corrupt."""
