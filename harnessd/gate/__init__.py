"""The gate: reads a shell command, and decides whether it runs, is asked about, or is denied."""
