"""Tools for working on harnessd."""
