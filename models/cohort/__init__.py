"""Judging the windows of many machines with the same settings at once."""
