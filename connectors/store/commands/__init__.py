"""The log of commands: building one from a request, and working out what is in force."""
