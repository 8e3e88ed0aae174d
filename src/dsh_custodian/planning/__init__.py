"""Deciding what a change does: resolving names, and planning to remove, delete, restore, purge and clean."""
