"""Email and IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

from toolveil.categories import EMAIL, IP_ADDRESS
from toolveil.detect.rules.context import kind_before
from toolveil.detect.rules.shapes import Match
from toolveil.detect.rules.vocabulary import HARMLESS
from toolveil.support.letters import MARKS, UNSPACED, WORD_CHAR

_LABEL = rf"{WORD_CHAR}(?:{WORD_CHAR}|-){{0,62}}+"
_DOMAIN = re.compile(
    rf"@(?:(?:{_LABEL}\.){{1,8}}(?:xn--[a-z\d-]+|(?:[^\W\d_{UNSPACED}]|[{MARKS}]){{2,24}})(?!{WORD_CHAR})"
    rf"|[{UNSPACED}]{{1,12}}\.(?:[a-z]{{2,24}}|[{UNSPACED}]{{2}}))"
)
# Matched on the reversed text, so that the search starts at the "@" and stays short.
_LOCAL_PART_REVERSED = re.compile(
    rf"(?:{WORD_CHAR}|[_.+%-]|['’](?=[^\W\d]{{1,2}}(?!\w)|[^\W\d]{{1,2}}[._])){{1,128}}"
    rf"|[{UNSPACED}]{{1,4}}|\"[^\"\n\x00]{{1,64}}\""
)
_FILE_ENDING = re.compile(r"(?i)\.(?:png|jpe?g|gif|svg|webp|js|ts|css|json|ya?ml|service|timer|socket|tgz|lock)$")
# `git@host:path`, `ssh user@host` and `https://user@host` name a login, not a mailbox.
_LOGIN_BEFORE = re.compile(r"(?=[sm:])(?:\b(?:ssh|sftp|mosh)(?: -\w+(?: [\w./~-]+)?)* |://(?:[^\s/@]*:)?|\bsips?:)$")
_LOGIN_AFTER = re.compile(r":(?:[/~]|[\w.-]+/[\w.-]+\.git)")
_AT = r"(?: ?[\[({]at[\])}] ?)"
_DOT = r"(?: ?[\[({]dot[\])}] ?| dot )"
_SPELLED_EMAIL = re.compile(
    rf"(?i)(?<![\w.+-])[\w.+-]{{1,64}}+(?:{_DOT}[\w+-]{{1,64}}+){{0,3}}"
    rf"(?:{_AT}(?:[\w-]{{1,63}}+(?:{_DOT}|\.)){{1,4}}| at (?:[\w-]{{1,63}}+{_DOT}){{1,4}})[a-z]{{2,12}}\b"
)
SPELLED_SIGN = re.compile("|".join(rf"{t}(?:(?<=[aA].)[\])}}]|(?<=[dD][oO].)[\])}} ])" for t in "tT"))


def emails(text: str, key_kind: str | None) -> Iterator[Match]:
    for domain in _DOMAIN.finditer(text) if "@" in text else ():
        at, end = domain.span()
        local = _LOCAL_PART_REVERSED.match(text[max(at - 128, 0) : at][::-1])
        if not local or _FILE_ENDING.search(domain[0]) or _LOGIN_AFTER.match(text, end):
            continue
        start = at - len(local[0].rstrip(".+%-'’"))
        if start < at and not _LOGIN_BEFORE.search(text, max(start - 60, 0), start):
            yield start, end, EMAIL
    if SPELLED_SIGN.search(text):
        yield from ((*match.span(), EMAIL) for match in _SPELLED_EMAIL.finditer(text))


# Each from its second character on.
_IPV4 = r"(?<!\d\..)(?<![=~^]=.)\d{0,2}(?:(?:\.|\[\.\])\d{1,3}){3}(?![A-Za-z\d]|\.\d)"
_IPV6 = r"(?<=[23])(?<![\dA-Fa-f]:.)[\dA-Fa-f]{3}(?::[\dA-Fa-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?![A-Za-z\d])"
_IP = re.compile(rf"\d(?<![A-Za-z\d].)(?:{_IPV4}|{_IPV6})")
_DOCUMENTATION = [
    ipaddress.ip_network(network)
    for network in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20")
]
_PUBLIC_RESOLVERS = frozenset({"1.1.1.1", "1.0.0.1", "8.8.8.8", "8.8.4.4", "9.9.9.9"})
# As in Chrome/120.0.0.0.
_PRODUCT_BEFORE = re.compile(r"(?:\b[A-Z][A-Za-z]{2,20}/|Version=\"?)$")


def ip_addresses(text: str, key_kind: str | None) -> Iterator[Match]:
    for match in _IP.finditer(text):
        found = match[0] if match[0].endswith("::") else match[0].rstrip(":")
        start = match.start()
        try:
            address = ipaddress.ip_address(found.replace("[.]", "."))  # as analysts write it
        except ValueError:
            continue
        if not any(address in network for network in _DOCUMENTATION):
            if not address.is_global or address.is_multicast or found in _PUBLIC_RESOLVERS:
                continue
            if address.version == 4 and _is_version(text, start, found, key_kind):
                continue
        yield start, start + len(found), IP_ADDRESS


def _is_version(text: str, start: int, found: str, key_kind: str | None) -> bool:
    if (key_kind == HARMLESS and found == text) or _PRODUCT_BEFORE.search(text, max(start - 24, 0), start):
        return True
    # Versions start low, and "request from" or "order placed at" also come before addresses.
    labelled = kind_before(text, start, most_words=1)[0] == HARMLESS
    labelled |= text.endswith("-", 0, start)  # pandoc-3.1.11.1
    return labelled and int(found.partition(".")[0].rstrip("[")) < 20 and not text.endswith("from ", 0, start)
