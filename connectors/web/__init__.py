"""Serving HTTP: /metrics and the health checks, to which a monitor adds its console."""
