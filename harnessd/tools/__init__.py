"""What the agent can do, and what holds it back: the gate, the sandbox and the file tools."""
