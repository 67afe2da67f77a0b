"""HTTP headers: the user's own, and those that the protocol copies from a message."""

import os
import re
from collections.abc import Iterable
from typing import Any

from toolveil.errors import ConfigError
from toolveil.mcp.rpc import VERSION, Message

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]*?)[ \t]*", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_RESERVED = re.compile(r"mcp-.*|accept|content-.*|transfer-encoding|last-event-id")


def user_headers(options: Iterable[str]) -> dict[str, str]:
    """From `Name: value`, with each `${VARIABLE}` taken from the environment. Errors never quote a value."""
    headers = {}
    for option in options:
        match = _HEADER.fullmatch(_VARIABLE.sub(_look_up, option))
        if not match:
            raise ConfigError('a header is written "Name: value", in printable ASCII on one line')
        if _RESERVED.fullmatch(name := match[1].lower()):
            raise ConfigError(f"the header {match[1]} is the proxy's to set")
        headers[name] = match[2]
    return headers


def _look_up(variable: re.Match[str]) -> str:
    if not (value := os.environ.get(variable[1], "").strip()):
        raise ConfigError(f"a header needs the environment variable {variable[1]}, which is not set")
    return value


def routing_headers(message: Message, schema: Any) -> dict[str, str]:
    """For a stateless request. They are made from the message as it is sent, and so hold only what it holds."""
    from mcp.shared import inbound as protocol  # most of a second, which the other era never needs

    method, params = message["method"], message["params"]
    headers = {protocol.MCP_PROTOCOL_VERSION_HEADER: params["_meta"][VERSION], protocol.MCP_METHOD_HEADER: method}
    if isinstance(name := params.get(protocol.NAME_BEARING_METHODS.get(method)), str):
        headers[protocol.MCP_NAME_HEADER] = protocol.encode_header_value(name)
    if schema and protocol.find_invalid_x_mcp_header(schema) is None:
        headers |= protocol.mcp_param_headers(protocol.x_mcp_header_map(schema), params.get("arguments") or {})
    return headers
