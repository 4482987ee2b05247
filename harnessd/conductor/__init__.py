"""The queue, turns, approvals, conversations, tasks and reports."""
