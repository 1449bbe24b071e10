"""Bytewax operators, each a thin shell that gives a model its keyed state."""
