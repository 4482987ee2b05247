"""The A2A endpoint: JSON-RPC, with a turn as a task and a chat as a context."""
