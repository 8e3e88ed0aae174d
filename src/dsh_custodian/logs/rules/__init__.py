"""The host's validation rules for the events of formats 0 to 4, each with its repair."""
