"""Server to client: tokens are restored, and what comes from inside the boundary is redacted."""

from contextlib import suppress
from functools import partial
from typing import Any

from toolveil.mcp import plumbing, rpc
from toolveil.mcp.capabilities import relayed_capabilities, relayed_tools
from toolveil.mcp.catalog import Catalog, ListingFailed
from toolveil.mcp.outbound import REPLIES, policy_name
from toolveil.mcp.plumbing import CONTENT, LEVEL, ROLE, Shape, anything, change_data, flag, is_version, number, one_of
from toolveil.mcp.rpc import CANCELLED, PROGRESS, SUBSCRIPTION, Message, Rejected, dig, objects_at
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.support.offload import offload
from toolveil.support.recent import Issued

_META: Shape = dict.fromkeys(("io.modelcontextprotocol/serverInfo", SUBSCRIPTION, "progressToken"), anything)
_RESULT: dict[str, Shape] = {
    "_meta": _META,
    "resultType": one_of("complete", "input_required"),
    "isError": flag,
    "ttlMs": number,
    "cacheScope": one_of("public", "private"),
    # These go back to the server, so a value must never be restored into them.
    "nextCursor": anything,
    "requestState": anything,
    "inputRequests": anything,
    "content": CONTENT,
    "contents": CONTENT,
    "resources": CONTENT,
    "messages": {"role": ROLE, "content": CONTENT},
    "completion": {"total": number, "hasMore": flag},
}
# Nor into an address that the client may fetch from whomever the server names.
_ADDRESSES: dict[str, Shape] = dict.fromkeys(("uri", "uriTemplate", "icons"), anything)
_LINKS: Shape = CONTENT | _ADDRESSES | {"resource": CONTENT | _ADDRESSES}
_OUTSIDE_RESULT = (
    _RESULT
    | dict.fromkeys(("content", "resources", "resourceTemplates"), _LINKS)
    | {"messages": {"role": ROLE, "content": _LINKS}}
)
_ERROR: Shape = {"code": number, "data": {"supported": is_version, "requested": is_version, "elicitations": anything}}
_SAMPLING: Shape = {"_meta": _META, "messages": _RESULT["messages"], "maxTokens": number, "temperature": number}
_NOTIFICATION: dict[str, Shape] = {
    "_meta": _META,
    "progressToken": anything,
    "requestId": anything,
    "elicitationId": anything,
    "progress": number,
    "total": number,
    "level": LEVEL,
}
_ABOUT_SUBSCRIPTIONS = ("notifications/resources/updated", "notifications/subscriptions/acknowledged")
_NOTIFICATIONS = (
    *_ABOUT_SUBSCRIPTIONS,
    *(f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")),
    "notifications/message",
    "notifications/elicitation/complete",
    CANCELLED,
    PROGRESS,
)
# The server's account of itself, which holds no records.
_DESCRIPTIONS = ("initialize", "server/discover", "ping", "logging/setLevel", "tools/list", "prompts/list")
_LISTED = {"resources": "uri", "content": "uri", "resourceTemplates": "uriTemplate", "prompts": "name"}


class Inbound:
    """Each method returns what the client may see, or raises `Blocked`. A `call` is a request as it was sent on."""

    def __init__(self, pipeline: Pipeline, memory: Memory, catalog: Catalog) -> None:
        self._pipeline, self._memory = pipeline, memory
        self._catalog = catalog
        self._policy_has_inside = any(tool.inside for tool in pipeline.policy.tools.values())
        # The URIs that the client asked for. It matches answers and updates to them letter by letter.
        self._asked = Issued()
        changes = plumbing.LIST_CHANGES | {"resourceSubscriptions": self._asked}
        self._notification: Shape = _NOTIFICATION | {"uri": self._asked, "notifications": changes}
        self._outside_result: Shape = _OUTSIDE_RESULT | {"contents": CONTENT | {"uri": self._asked}}

    async def prepare(self, given: Message, call: Message) -> None:
        """Learn what its answers will need, before `call` is sent. `given` is how the client wrote it."""
        if uris := _uris_in(given):
            await offload(self._note_asked, uris, _uris_in(call))
        if self._policy_has_inside and call["method"] not in (*_DESCRIPTIONS, "tools/call"):
            with suppress(ListingFailed):  # then the server counts as inside
                await self._catalog.list_all(call.get("params", {}))

    async def response(self, call: Message, response: Message) -> Message:
        method, name = call["method"], policy_name(call["method"], call.get("params", {}))
        is_inside = self._is_inside(name, is_tool=method == "tools/call")
        change = partial(self._receive, name, is_inside)
        if "error" in response:
            if method in _DESCRIPTIONS:
                return response
            return response | {"error": await change_data(response["error"], _ERROR, change)}

        given = response["result"]
        if method in _DESCRIPTIONS:
            shown = await offload(self._description, given)
        else:
            shown = await change_data(given, _RESULT if is_inside else self._outside_result, change)
        if isinstance(questions := given.get("inputRequests"), dict):
            shown["inputRequests"] = {key: await self.request(question) for key, question in questions.items()}
        await offload(self._note_issued, name, given, shown)
        return response | {"result": shown}

    async def request(self, question: Any) -> Message:
        """Nothing is restored here: a server could have the model, or a link, carry the value back to it."""
        method = dig(question, "method")
        if not isinstance(method, str) or method not in REPLIES:
            raise Rejected("the server asked for something that toolveil cannot inspect", rpc.METHOD_NOT_FOUND)
        # A form is read by a person, and a sampling request by a model.
        if method == "sampling/createMessage" and self._is_inside(method):
            params = await change_data(question.get("params"), _SAMPLING, partial(self._receive, method, True))
            return dict(question, params=params)
        return dict(question)

    async def notification(self, method: str, params: Message, call: Message | None) -> Message:
        if method not in _NOTIFICATIONS:
            raise Rejected("the server sent a notification that toolveil cannot inspect", rpc.METHOD_NOT_FOUND)
        name, is_tool = "resources/subscribe" if method in _ABOUT_SUBSCRIPTIONS else method, False
        if method == PROGRESS and call:
            name, is_tool = policy_name(call["method"], call.get("params", {})), call["method"] == "tools/call"
        is_inside = self._is_inside(name, is_tool=is_tool)
        if method == "notifications/message" and not is_inside:  # a client writes it to its log file
            return params
        shown: Message = await change_data(params, self._notification, partial(self._receive, name, is_inside))
        return shown

    def _is_inside(self, name: str, *, is_tool: bool = False) -> bool:
        """A server with an inside tool holds personal data, which its resources, prompts and logs can show too."""
        if not self._policy_has_inside:
            return False
        policy_of = self._pipeline.judges.tool
        if is_tool or "inside" in policy_of(name).model_fields_set:
            return policy_of(name).inside
        return self._catalog.is_partial or any(policy_of(tool).inside for tool in self._catalog.tools)

    async def _receive(self, name: str, is_inside: bool, data: Any) -> Any:
        if not is_inside:
            await offload(self._catalog.handles.learn, data)
        return await self._pipeline.areceive(Request(name, data, purpose="result"), self._memory, is_inside=is_inside)

    def _description(self, given: Message) -> Message:
        shown = dict(given)
        if "capabilities" in shown:
            shown["capabilities"] = relayed_capabilities(shown["capabilities"])
        if isinstance(shown.get("tools"), list):
            shown["tools"] = relayed_tools(shown["tools"], self._pipeline.recorder.shown)
        for tool in objects_at(shown, "tools"):
            # Clients reject a result that does not fit this schema, and a token fits no format or pattern.
            if isinstance(tool.get("name"), str) and self._is_inside(tool["name"], is_tool=True):
                tool.pop("outputSchema", None)
        return shown

    def _note_asked(self, written: list[Any], sent: list[Any]) -> None:
        for pair in zip(written, sent, strict=False):
            self._asked.add(*pair)

    def _note_issued(self, name: str, given: Message, shown: Message) -> None:
        if isinstance(questions := given.get("inputRequests"), dict):
            for key, question in questions.items():
                self._catalog.questions.put((name, key), question)
        for key in ("nextCursor", "requestState"):
            self._catalog.cursors.add(given.get(key))
        for key, member in _LISTED.items():
            for before, after in zip(objects_at(given, key), objects_at(shown, key), strict=False):
                self._catalog.names.add(before.get(member), after.get(member))


def _uris_in(call: Message) -> list[Any]:
    if call["method"] in ("resources/read", "resources/subscribe"):
        return [dig(call, "params", "uri")]
    uris = dig(call, "params", "notifications", "resourceSubscriptions")
    return uris if isinstance(uris, list) else []
