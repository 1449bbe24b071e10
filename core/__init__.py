"""The records that flow and the plant file."""
