"""What all daemons share: sockets, notification, logging, stopping and the control server."""
