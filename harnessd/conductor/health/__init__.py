"""What needs attention, the alerts that tell of it, and the metrics."""
