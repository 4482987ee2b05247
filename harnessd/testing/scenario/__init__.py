"""Scripted conversations with assertions, read from TOML files. See docs/scenarios.md."""
