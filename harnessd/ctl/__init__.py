"""harnessctl and the control client. Standard library only at start-up."""
