"""Windows and their summaries, on their way into the rows of the store and back."""
