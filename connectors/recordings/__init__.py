"""Reading recordings as blocks."""
