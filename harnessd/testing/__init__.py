"""Tools for testing bots and harnesses. Importing this package loads nothing."""
