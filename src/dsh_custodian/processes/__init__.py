"""Manages the host's processes: closes lingering runners, and lists and terminates leftovers.

A runner is the process through which the host starts a command. On Windows it lingers while its Job has members.
A leftover is a process that a finished command or an exited host left running.
"""
