"""A server made with the official SDK. As a script it speaks stdio."""

import asyncio
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp_types import Completion, CreateMessageResult, ListRootsResult, SamplingMessage, TextContent
from pydantic import BaseModel, Field

CUSTOMER = "dana.whitfield@mailbox.org"


class Contact(BaseModel):
    contact: str


def ask_user():
    return Elicit("Whom shall we tell?", Contact)


def ask_model():
    return Sample([SamplingMessage(role="user", content=TextContent(text="Who wrote?"))], max_tokens=50)


def ask_roots():
    return ListRoots()


def build():
    server = MCPServer("desk", log_level="CRITICAL")
    cancelled = asyncio.Event()

    @server.tool()
    def echo(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})]) -> str:
        return text

    @server.tool()
    def spell(text: str) -> str:
        """Shows what arrived, in a form that is not restored."""
        return " ".join(text)

    @server.tool()
    def invite(address: Annotated[str, Field(json_schema_extra={"format": "email"})]) -> str:
        return "invited"

    @server.tool()
    def interview(
        user: Annotated[Contact, Resolve(ask_user)],
        model: Annotated[CreateMessageResult, Resolve(ask_model)],
        roots: Annotated[ListRootsResult, Resolve(ask_roots)],
    ) -> list[str]:
        return [user.contact, model.content.text, roots.roots[0].name]

    @server.tool()
    async def linger(text: str, ctx: Context) -> str:
        try:
            await ctx.report_progress(1735689600000, 4155550137, f"working on {text}")
            await asyncio.sleep(120)
        except asyncio.CancelledError:
            cancelled.set()
            raise
        return "never"

    @server.tool()
    async def was_cancelled() -> bool:
        return await cancelled.wait()

    @server.tool()
    async def touch(uri: str, ctx: Context) -> None:
        await ctx.notify_resource_updated(uri)

    @server.tool()
    async def crm_lookup(ctx: Context) -> Contact:
        await ctx.report_progress(1, 2, f"found {CUSTOMER}")
        return Contact(contact=CUSTOMER)

    @server.tool()
    def crm_mail(to: str, body: str) -> list[bool]:
        return [to == CUSTOMER, CUSTOMER in body]

    @server.prompt()
    def greet(who: str) -> str:
        return f"Greet {who}"

    @server.resource("desk://people/{who}")
    def person(who: str) -> str:
        return f"File of {who}"

    @server.completion()
    async def complete(ref, argument, context):
        return Completion(values=[argument.value, *context.arguments.values()])

    return server


if __name__ == "__main__":
    build().run()
