"""Keeping the store within its limits, by thinning old history."""
