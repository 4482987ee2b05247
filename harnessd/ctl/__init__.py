"""The clients of the control sockets. They load only the standard library."""
