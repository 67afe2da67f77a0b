"""The provider's server, and what of a request's address and headers reaches it."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

import httpx2

from toolveil.categories import SECRET
from toolveil.detect.rules import Rules
from toolveil.errors import Blocked, ConfigError
from toolveil.payload import Payload
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.policy.model import MESSAGES

Headers = list[tuple[bytes, bytes]]

_SECONDS_TO_CONNECT = 30
# Between two turns a tool runs or a person types, and a new connection would cost a TLS handshake.
_SECONDS_IDLE = 60
_CREDENTIAL = re.compile(rb"authorization|.*(?:api-?key|subscription-key|(?:auth|access)-token)")
# These describe one connection or one body. A browser sends the cookies of every port of this host.
_NOT_RELAYED = re.compile(
    rb"host|connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|proxy-.*|content-(?:length|encoding|md5)"
    rb"|accept-encoding|(?:content-|repr-)?digest|(?:set-)?cookie|forwarded|x-forwarded-.*|x-real-ip|alt-svc|date|server"
)
_OF_THE_PROTOCOL = re.compile(
    _CREDENTIAL.pattern + rb"|accept|content-type|idempotency-key|x-stainless-.*|chatgpt-account-id"
    rb"|anthropic-(?:beta|version)|openai-(?:beta|organization|project)"
)
# No rule can tell a person's name from other words.
_NAMES_A_PERSON = re.compile(rb".*(?:user|customer)[-_]?name")
_PATH = re.compile(r"(?:/(?!\.\.?(?:/|\Z))[\w.:@~-]++)*+/?", re.ASCII)
_QUERY_NAMES = re.compile(
    r"beta|api-version|client_version|key|limit|order|(?:after|before)(?:_id)?|include(?:\[\]|_obfuscation)?"
    r"|stream|starting_after"
)


class Upstream:
    def __init__(self, address: str) -> None:
        self._url = checked_address(address)
        # A bare transport, not a client: it knows nothing of proxy variables, redirects, cookies or .netrc.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=_SECONDS_IDLE)
        self._transport = httpx2.AsyncHTTPTransport(limits=limits)

    async def send(self, method: str, path: str, query: bytes, headers: Headers, body: bytes) -> httpx2.Response:
        """The caller closes the response. Only the agent decides how long to wait for it."""
        prefix = self._url.raw_path.decode().rstrip("/")
        if path.startswith("/v1/"):  # an address copied from an agent's settings ends in it already
            prefix = prefix.removesuffix("/v1")
        url = self._url.copy_with(raw_path=f"{prefix}{path}".encode() + (b"?" + query if query else b""))
        headers = [*headers, (b"accept-encoding", b"identity")]
        timeout = {"connect": _SECONDS_TO_CONNECT}
        request = httpx2.Request(method, url, headers=headers, content=body, extensions={"timeout": timeout})
        return await self._transport.handle_async_request(request)

    async def close(self) -> None:
        await self._transport.aclose()


def checked_address(address: str) -> httpx2.URL:
    try:
        url = httpx2.URL(address)
    except httpx2.InvalidURL:
        raise ConfigError("--upstream is not a valid address") from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise ConfigError("--upstream starts with https:// or http:// and a host, and has no credentials or query")
    return url


def credential_in(headers: Headers, query: bytes) -> str:
    keys = [value for name, value in parse_qsl(query) if name == b"key"]
    return repr([*sorted(header for header in headers if _CREDENTIAL.fullmatch(header[0])), *keys])


def relayed(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    lowered = [(name.lower(), value) for name, value in headers]
    named = {word.strip() for name, value in lowered if name == b"connection" for word in value.lower().split(b",")}
    return [(name, value) for name, value in lowered if not (name in named or _NOT_RELAYED.fullmatch(name))]


def impersonal(headers: Headers, pipeline: Pipeline) -> Headers:
    """Without the application's own headers that show personal data. A secret there is meant for the upstream.

    They are read as a call's fields are: decoded, and with their names as labels.
    """
    own = {at: header for at, header in enumerate(headers) if not _OF_THE_PROTOCOL.fullmatch(header[0])}
    fields = {str(at): {name.decode("latin-1"): value.decode(errors="replace")} for at, (name, value) in own.items()}
    try:
        scan = pipeline.judges.of(Request(MESSAGES, None, purpose="prompt")).scan(Payload(fields))
        personal = {str(span.field.path[0]) for span in pipeline.stages.rules.detect(scan) if span.category != SECRET}
    except Blocked:
        personal = set(fields)
    return [h for at, h in enumerate(headers) if not (str(at) in personal or _NAMES_A_PERSON.fullmatch(h[0]))]


def problem_in_address(path: str, query: bytes, rules: Rules) -> str:
    """An address cannot be redacted, so only one that is made of ids and known parameters goes on."""
    if not _PATH.fullmatch(path) or _is_personal(path, rules):
        return "the request's path is not made of names and ids alone"
    for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if not (_QUERY_NAMES.fullmatch(name) and _PATH.fullmatch(f"/{value}")) or _is_personal(value, rules):
            return "the request's query has a parameter that is not known, or a value that is not an id"
    return ""


def _is_personal(text: str, rules: Rules) -> bool:
    return any(match[2] != SECRET for match in rules.find(text))
