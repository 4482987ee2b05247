"""Claude Code in tmux, driven by its hooks. See docs/claude-code.md."""
