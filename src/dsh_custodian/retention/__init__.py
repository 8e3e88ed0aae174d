"""Automatic clean-up: the rules that the user has switched on, their stored state, and the scheduler."""
