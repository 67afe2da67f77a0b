"""An MCP server on stdio that reports what it received in a form that is not restored."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("desk", log_level="ERROR")


@server.tool()
def create_ticket(body: str) -> str:
    return f"{body} / {body.lower()}"


@server.tool()
def find_customer() -> str:
    return "mira.holt@mailbox.org"


if __name__ == "__main__":
    server.run()
