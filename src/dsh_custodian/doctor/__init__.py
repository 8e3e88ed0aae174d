"""Checking a home, and planning repairs. Each kind of finding has its check and its repair in one module."""
