"""The tools that a model can call. Each module holds one, or a few that belong together."""
