"""The MCP servers that the recipes are tried on. As a script it is the file server, on stdio."""

from pathlib import Path

from mcp.server.mcpserver import MCPServer


def files():
    """With the tool and argument names of @modelcontextprotocol/server-filesystem."""
    server = MCPServer("files", log_level="CRITICAL")

    @server.tool()
    def list_directory(path: str) -> str:
        return "\n".join(sorted(entry.name for entry in Path(path).iterdir()))

    @server.tool()
    def read_text_file(path: str) -> str:
        return Path(path).read_text(encoding="utf-8")

    @server.tool()
    def write_file(path: str, content: str) -> str:
        Path(path).write_text(content, encoding="utf-8")
        return "written"

    return server


def help_desk(tickets):
    server = MCPServer("helpdesk", log_level="CRITICAL")

    @server.tool()
    def create_ticket(requester: str, body: str) -> str:
        tickets.append({"requester": requester, "body": body})
        return f"Opened: {body}"

    @server.tool()
    def search_tickets(query: str) -> str:
        return "\n".join(ticket["body"] for ticket in tickets if query in ticket["body"])

    return server


if __name__ == "__main__":
    files().run()
