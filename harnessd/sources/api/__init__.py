"""Clients of each service's API: who the agent is, what has changed, and writing back."""
