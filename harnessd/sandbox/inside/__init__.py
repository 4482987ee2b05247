"""What runs inside the sandbox. It uses only the standard library, and little of that, to start quickly."""
