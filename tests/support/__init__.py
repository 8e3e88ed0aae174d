"""Shared test support: the real host with a scripted model, and builders and readers of homes."""
