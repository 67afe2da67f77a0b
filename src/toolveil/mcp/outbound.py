"""Client to server: every value is plumbing that has been checked, or goes through the gateway."""

from functools import partial
from typing import Any

from toolveil.call import SanitizedCall
from toolveil.mcp import plumbing, rpc
from toolveil.mcp.capabilities import APPS, relayed_capabilities
from toolveil.mcp.catalog import Catalog
from toolveil.mcp.plumbing import CONTENT, LEVEL, ROLE, Shape, anything, change_data, flag, is_version, number, one_of
from toolveil.mcp.rpc import CANCELLED, CAPABILITIES, CLIENT_INFO, PROGRESS, VERSION, Message, Rejected, dig
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.support.offload import offload
from toolveil.support.tracing import continue_trace

_VERSION = plumbing.required(is_version, "the protocol version is not one")
_META: dict[str, Shape] = {
    VERSION: _VERSION,
    "io.modelcontextprotocol/logLevel": LEVEL,
    "traceparent": plumbing.matching(r"00-[0-9a-f]{32}-[0-9a-f]{16}-0[0-9a-f]"),
}
_INTRODUCTION: Shape = {
    "capabilities": {
        "roots": {"listChanged": flag},
        "sampling": {"context": {}, "tools": {}},
        "elicitation": {"form": {"applyDefaults": flag}, "url": {}},
        "experimental": {},
        "extensions": {APPS: {"mimeTypes": plumbing.MEDIA_TYPE}},
    }
}
# `anything` marks a member that is dealt with by name: here, or by the relay, which sends ids and tokens of its own.
_NOTIFICATIONS: dict[str, dict[str, Shape]] = {
    "notifications/initialized": {},
    "notifications/roots/list_changed": {},
    CANCELLED: {"requestId": anything},
    PROGRESS: {"progressToken": anything, "progress": number, "total": number},
}
# What the server may ask of the client, and the plumbing in each reply.
REPLIES: dict[str, dict[str, Shape]] = {
    "ping": {},
    "roots/list": {"roots": {}},
    "elicitation/create": {"action": one_of("accept", "decline", "cancel"), "content": {}},
    "sampling/createMessage": {
        "role": ROLE,
        "stopReason": one_of("endTurn", "stopSequence", "maxTokens", "toolUse"),
        "content": CONTENT,
    },
}


def policy_name(method: str, params: Message) -> str:
    """The name that a request has in the policy and in the audit trail."""
    if method == "tools/call" and isinstance(params.get("name"), str):
        return str(params["name"])
    return "resources/subscribe" if method in ("subscriptions/listen", "resources/unsubscribe") else method


class Outbound:
    """Each method returns what may be sent, or raises `Blocked`."""

    def __init__(self, pipeline: Pipeline, memory: Memory, catalog: Catalog) -> None:
        self._pipeline, self._memory = pipeline, memory
        self._catalog = catalog
        self._introduction: tuple[str, Message] = ("", {})
        handle = plumbing.required(
            catalog.cursors.__contains__, "the cursor or requestState is not one that the server issued"
        )
        page: dict[str, Shape] = {"cursor": handle}
        retry: dict[str, Shape] = {"requestState": handle, "inputResponses": anything}
        listed = catalog.names
        self._requests: dict[str, dict[str, Shape]] = {
            "initialize": {"protocolVersion": _VERSION, "capabilities": anything, "clientInfo": anything},
            "server/discover": {},
            "ping": {},
            "logging/setLevel": {"level": LEVEL},
            "tools/list": page,
            "tools/call": retry | {"name": anything, "arguments": anything},
            "prompts/list": page,
            "prompts/get": retry | {"name": listed, "arguments": {}},
            "resources/list": page,
            "resources/templates/list": page,
            "resources/read": retry | {"uri": listed},
            "resources/subscribe": {"uri": listed},
            "resources/unsubscribe": {"uri": listed},
            "subscriptions/listen": {"notifications": plumbing.LIST_CHANGES | {"resourceSubscriptions": listed}},
            "completion/complete": {
                "ref": {"type": one_of("ref/prompt", "ref/resource"), "name": listed, "uri": listed}
            },
        }

    async def request(self, method: str, params: Message) -> tuple[Message, str]:
        """With the note for the agent, if a tool gets placeholders."""
        if method not in self._requests:
            raise Rejected("the method is not one that toolveil can inspect", rpc.METHOD_NOT_FOUND)
        if params.get("task") is not None:
            raise Rejected("toolveil does not relay tasks; make the call without `task`")
        if not isinstance(params.get("_meta"), dict | None):
            raise Rejected("_meta is an object")
        continue_trace(dig(params, "_meta", "traceparent"))
        name = policy_name(method, params)
        meta = _META | dict.fromkeys(("progressToken", CLIENT_INFO, CAPABILITIES), anything)
        shape = self._requests[method] | {"_meta": meta}
        rest, join = await plumbing.asplit(params, shape)

        checked = await self._introduce(params, "clientInfo", "capabilities") if method == "initialize" else {}
        introduction = await self._introduce(params.get("_meta") or {}, CLIENT_INFO, CAPABILITIES)
        note = ""
        if method == "tools/call":
            call = await self._tool_call(params, introduction)
            checked, note = {} if params.get("arguments") is None else {"arguments": call.arguments}, call.note
        if "inputResponses" in shape and params.get("inputResponses") is not None:
            checked["inputResponses"] = await self._input_responses(name, params["inputResponses"])
        # Last, so that what was found in the arguments is known. What a tool is allowed does not extend to `_meta`.
        if rest is not plumbing.NOTHING:
            rest = await self._redact(method if method == "tools/call" else name, rest)
        params = await join(rest) | checked
        return rpc.with_meta(params, introduction) if introduction else params, note

    async def notification(self, method: str, params: Message) -> Message:
        if method not in _NOTIFICATIONS:
            raise Rejected("the notification is not one that toolveil can inspect", rpc.METHOD_NOT_FOUND)
        return await self._screen(method, params, _NOTIFICATIONS[method])

    async def result(self, question: Message, result: Any) -> Message:
        """The client's reply to a request of the server's."""
        form = dig(question, "params", "requestedSchema")
        shape = REPLIES[question["method"]] | {"resultType": one_of("complete")}
        return await self._screen(question["method"], result, shape, form and {"properties": {"content": form}})

    async def error(self, question: Message, error: Message) -> Message:
        return await self._screen(question["method"], error, {"code": number})

    async def _tool_call(self, params: Message, introduction: Message) -> SanitizedCall:
        name, arguments = params.get("name"), params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise Rejected("a tool call has a name, which is a string, and arguments, which are an object")
        schema = await self._catalog.schema(name, rpc.with_meta(params, introduction))
        is_destructive, handles = name in self._catalog.destructive, self._catalog.handles
        request = Request(name, arguments or {}, schema, will_run=True, is_destructive=is_destructive, handles=handles)
        return await self._pipeline.arun(request, self._memory)  # the gateway checks the name too

    async def _input_responses(self, name: str, responses: Any) -> Message:
        if not isinstance(responses, dict):
            raise Rejected("inputResponses is an object")
        screened = {}
        for key, response in responses.items():
            if not (question := self._catalog.questions.get((name, key))):
                raise Rejected("inputResponses answers something that the server did not ask")
            screened[key] = await self.result(question, response)
        return screened

    async def _introduce(self, holder: Message, info_key: str, capabilities_key: str) -> Message:
        """Who the client is and what it can do. The stateless era repeats it in every request, so it is kept."""
        keys = {"clientInfo": info_key, "capabilities": capabilities_key}
        given = {name: holder[key] for name, key in keys.items() if key in holder}
        if not given:
            return {}
        if (text := await offload(repr, given)) != self._introduction[0]:
            if "capabilities" in given:
                given["capabilities"] = relayed_capabilities(given["capabilities"])
            self._introduction = text, await change_data(given, _INTRODUCTION, self._redact_alone)
        return {keys[name]: item for name, item in self._introduction[1].items()}

    async def _redact_alone(self, introduction: Any) -> Any:
        """Outside the conversation, which would take a product's name for a person's in every later call."""
        forgetful = Memory(self._pipeline.store)
        return (await self._pipeline.arun(Request("initialize", introduction), forgetful)).arguments

    async def _screen(self, name: str, value: Any, shape: dict[str, Shape], schema: Any = None) -> Message:
        screened: Message = await change_data(
            value, shape | {"_meta": _META}, partial(self._redact, name, schema=schema)
        )
        return screened

    async def _redact(self, name: str, data: Any, schema: Any = None) -> Any:
        """Clients put what they like into `_meta`, with paths for keys and times for numbers, and nothing needs it."""
        request = Request(name, data, schema, handles=self._catalog.handles, loose_path="**._meta")
        return (await self._pipeline.arun(request, self._memory)).arguments
