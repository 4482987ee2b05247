"""The harnessd command."""
