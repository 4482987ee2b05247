"""The tools of MCP servers. The SDK is large, so only `connection` and the transports import it."""
