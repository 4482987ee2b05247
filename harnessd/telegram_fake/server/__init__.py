"""The HTTP side: serves the calls of bots, records them, and delivers webhooks."""
