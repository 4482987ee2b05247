"""What the clients of the services' APIs have in common."""
