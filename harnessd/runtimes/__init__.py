"""What runs a turn: the built-in loop with its model client, and Claude Code."""
