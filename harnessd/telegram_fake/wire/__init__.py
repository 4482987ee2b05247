"""Reads what a bot sends: its token, the body of its request, and the arguments in it."""
