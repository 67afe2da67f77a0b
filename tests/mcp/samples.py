"""One well-formed message of each kind that a client sends."""

from tests.mcp.wire import ENVELOPE

CLIENT = {"name": "desk", "version": "1.0"}
CAPABILITIES = {"roots": {"listChanged": True}, "sampling": {}, "elicitation": {"form": {}}, "experimental": {"x": {}}}
META = ENVELOPE | {
    "io.modelcontextprotocol/clientInfo": CLIENT,
    "io.modelcontextprotocol/logLevel": "info",
    "progressToken": 4155550137,
    "traceparent": "00-41111111111111110000004155550137-4111111111111111-01",
}
REQUESTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "clientInfo": CLIENT},
    "server/discover": {"_meta": META},
    "ping": {},
    "logging/setLevel": {"level": "debug"},
    "tools/call": {"name": "note", "arguments": {"text": "hello"}, "_meta": META},
    "prompts/list": {},
    "prompts/get": {"name": "greet", "arguments": {"who": "all"}},
    "resources/list": {},
    "resources/templates/list": {},
    "resources/read": {"uri": "desk://a"},
    "resources/subscribe": {"uri": "desk://a"},
    "resources/unsubscribe": {"uri": "desk://a"},
    "subscriptions/listen": {"notifications": {"toolsListChanged": True, "resourceSubscriptions": ["desk://a"]}},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": "greet"},
        "argument": {"name": "who", "value": "a"},
        "context": {"arguments": {"tone": "warm"}},
    },
}
ANNOTATIONS = {"audience": ["user"], "priority": 0.4155550137, "lastModified": "1987-03-14T10:00:00Z"}
REPLIES = {
    "ping": {},
    "roots/list": {"roots": [{"uri": "file:///srv/app", "name": "app"}]},
    "elicitation/create": {"action": "accept", "content": {"tone": "warm"}},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "small",
        "stopReason": "endTurn",
        "content": [{"type": "text", "text": "hello", "annotations": ANNOTATIONS}],
    },
}
