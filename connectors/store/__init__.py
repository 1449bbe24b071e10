"""A line's history in SQLite: windows, events, commands and retrained models."""
