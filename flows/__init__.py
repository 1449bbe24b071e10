"""Dataflows, which only wire operators to connectors."""
