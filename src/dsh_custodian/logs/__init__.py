"""The session log format in every version: containers, events, reading, validation and rewriting."""
