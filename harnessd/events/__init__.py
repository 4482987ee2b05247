"""harnessd-events, the webhook receiver."""
