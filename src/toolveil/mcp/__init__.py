"""The MCP proxy: a JSON-RPC relay between one client and one server, with one gateway session between them."""
