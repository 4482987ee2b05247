"""The sandbox: what a command may see and change, and running it there."""
