"""`harnessctl tui`: a chat in the terminal."""
