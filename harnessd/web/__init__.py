"""`harnessd web`: the page and the A2A endpoint, as clients of the control sockets."""
