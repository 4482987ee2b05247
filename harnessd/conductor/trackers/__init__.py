"""From the tracker back to the tracker: events become turns, and turns become replies and pull requests."""
