"""What the TUI and the web page share."""
