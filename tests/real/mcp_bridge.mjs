// server-memory speaks only stdio. This puts it behind the official SDK's streamable HTTP, and a Bearer token.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const sessions = new Map();

async function newSession() {
  const local = new StdioClientTransport({ command: process.execPath, args: [process.argv[1]], env: process.env });
  const remote = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, remote),
  });
  remote.onmessage = (message) => local.send(message);
  local.onmessage = (message) => remote.send(message);
  remote.onclose = () => local.close();
  await local.start();
  return remote;
}

createServer(async (request, response) => {
  if (request.headers.authorization !== `Bearer ${process.env.TOKEN}`) return response.writeHead(401).end();
  const id = request.headers["mcp-session-id"];
  const session = id ? sessions.get(id) : await newSession();
  return session ? session.handleRequest(request, response) : response.writeHead(404).end();
}).listen(process.env.PORT, "127.0.0.1");
