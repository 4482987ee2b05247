"""The turn engine: the queue, attempts, approvals, limits and reports."""
