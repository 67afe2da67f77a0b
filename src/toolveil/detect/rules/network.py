"""Email and IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

from toolveil.categories import ADDRESS, EMAIL, IP_ADDRESS, PERSON_NAME
from toolveil.detect.rules.clearing import Match, cleared
from toolveil.detect.rules.context import kind_before, words_in
from toolveil.detect.rules.vocabulary import HARMLESS, ROLES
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
# A mailbox has one of these domains. After any other, `x@w.data` and `pkg@2.6.Final` can be code.
_COMMON_ENDING = re.compile(
    r"(?i)\.(?:com|org|net|edu|gov|mil|int|info|biz|example|test|(?!js|ts|py|md|sh|rb|gz|pi|mt|rc)[a-z]{2})$"
)
_NO_DOMAIN = re.compile(
    r"@(?:v?\d+\.\d.*|(?:self|this|np|torch|pytest)\.(?!com|org).*|(?:openssh\.com|libssh\.org)"
    r"|.*\.(?:png|jpe?g|gif|svg|webp|js|ts|css|json|ya?ml|service|timer|socket|target|tgz|lock|[a-z]+[A-Z]))"
)
_IN_EXPRESSION = re.compile(r"(?:[-+*/=] |[(\[=]|return )$")
_AFTER_OPERAND = re.compile(r"[(\[_]| [-+*/@] ")
# `git@host:path`, `ssh user@host` and `https://user@host` name a login, not a mailbox.
_LOGIN_BEFORE = re.compile(
    r"(?:\b(?:ssh|sftp|mosh|autossh|ssh-copy-id|sshfs|rlogin|xfreerdp)(?:\s+(?:-\S+(?: [^\s|;&-]\S*)?|\\))*\s+[\"']?"
    r"|://(?:[^\s/@]*:)?|\bsips?:\x00*|\bProxyJump |\bDOCKER_HOST=)$"
)
_LOGIN_AFTER = re.compile(r" [~/][\w/]*\]|:(?:[\"']?[/~$]|[\w.-]+/[\w.-]*|[\w.-]+\.git\b)")
_SYSTEM_ACCOUNTS = frozenset({"git", "hg", "ubuntu", "ec2-user", "centos", "azureuser", "vagrant"})
_COPIES = re.compile(r"\b(?:scp|rsync) [^\n|;&]*$")
# The name in `Mira Holt <mira@...>`, where a header, a list or the text begins with it.
_DISPLAY_NAME = re.compile(r"(?:^|[:,;] |[\n\"'])((?:[^\W\d_a-z][^\W\d_]*+(?:[.'’-][^\W\d_]*+)*+ ?){2,4})[\"']? ?<$")
_ROLES = frozenset(ROLES.split())
_AT = r"(?: ?[\[({]at[\])}] ?)"
_DOT = r"(?: ?[\[({]dot[\])}] ?| dot )"
_SPELLED_EMAIL = re.compile(
    rf"(?i)(?<![\w.+-])[\w.+-]{{1,64}}+(?:{_DOT}[\w+-]{{1,64}}+){{0,3}}"
    rf"(?:{_AT}(?:[\w-]{{1,63}}+(?:{_DOT}|\.)){{1,4}}| at (?:[\w-]{{1,63}}+{_DOT}){{1,4}})[a-z]{{2,12}}\b"
)
_SPELLED_SIGN = re.compile("|".join(rf"{t}(?:(?<=[aA].)[\])}}]|(?<=[dD][oO].)[\])}} ])" for t in "tT"))


def emails(text: str, key_kind: str | None) -> Iterator[Match]:
    for domain in _DOMAIN.finditer(text) if "@" in text else ():
        at, end = domain.span()
        if text.startswith("E<", end - 1):  # the escape `E<gt>` of Perl's documentation
            end -= 1
        local = _LOCAL_PART_REVERSED.match(text[max(at - 128, 0) : at][::-1])
        start = at - len(local[0].rstrip(".+%-'’")) if local else at
        if start < at and not cleared(email := (start, end, EMAIL, "email"), _why_no_mailbox(text, start, at, end)):
            yield email
            name = text.endswith("<", 0, start) and _DISPLAY_NAME.search(text, max(start - 64, 0), start)
            if name and _is_named_after(name[1], text[start:at], domain[0]):
                yield name.start(1), name.start(1) + len(name[1].rstrip()), PERSON_NAME, "email-display-name"
    if _SPELLED_SIGN.search(text):
        yield from ((*match.span(), EMAIL, "email-spelled") for match in _SPELLED_EMAIL.finditer(text))


def _why_no_mailbox(text: str, start: int, at: int, end: int) -> str:
    domain, before = text[at:end], text[max(start - 160, 0) : start]
    if _NO_DOMAIN.fullmatch(domain):
        return "what follows the @ reads as a version, a file or code"
    if not _COMMON_ENDING.search(domain) and (_AFTER_OPERAND.match(text, end) or _is_operand(before, text[start:at])):
        return "it reads as an expression in code"
    is_login = text[start:at] in _SYSTEM_ACCOUNTS or bool(_LOGIN_AFTER.match(text, end))
    if not is_login and ("s" in before or "://" in before):
        is_login = bool(_LOGIN_BEFORE.search(before) or (text.startswith(":", end) and _COPIES.search(before)))
    return "it reads as a login to a host" if is_login else ""


def _is_operand(before: str, local: str) -> bool:
    return (len(local) == 1 or local.startswith("self.")) and bool(_IN_EXPRESSION.search(before[-8:]))


def _is_named_after(name: str, local: str, domain: str) -> bool:
    """Whether a mailbox is that of the person whose name stands before it, and not a firm's or a team's."""
    words, letters = words_in(name), "".join(words_in(local)).rstrip("0123456789")
    if _ROLES.intersection(words) or words[0] in domain.lower():
        return False
    first, last = words[0], words[-1]
    return letters in ("".join(word[0] for word in words), first, last, first[0] + last, first + last[0]) or (
        first in letters and last in letters
    )


# Each from its second character on.
_IPV4 = r"(?<!\d\..)(?<![=~^]=.)\d{0,2}(?:(?:\.|\[\.\])\d{1,3}){3}(?![A-Za-z\d]|\.\d)"
_IPV6 = r"(?<=[23])(?<![\dA-Fa-f]:.)[\dA-Fa-f]{3}(?::[\dA-Fa-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?![A-Za-z\d])"
_IP = re.compile(rf"\d(?<![A-Za-z\d].)(?:{_IPV4}|{_IPV6})")
_DOCUMENTATION = [
    ipaddress.ip_network(network)
    for network in ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20")
]
_PUBLIC_RESOLVERS = re.compile(
    r"1\.1\.1\.1|1\.0\.0\.1|8\.8\.8\.8|8\.8\.4\.4|9\.9\.9\.9|208\.67\.22[02]\.22[02]|2606:4700:4700::.*|2001:4860:4860::.*"
)
# As in Chrome/120.0.0.0.
_PRODUCT_BEFORE = re.compile(r"(?:\b[A-Z][A-Za-z]{2,20}/|[Vv]ersion[\"':= ]{1,5}|§ ?)$")
# What shows that four small numbers are an address.
_NETWORK_BEFORE = re.compile(
    r"(?i)(?:://|@|(?:\b|_)(?:ips?|ipv4|addr\w*|host\w*|servers?|dns|gateway|proxy|peer|src|dst|inet|ping|ssh|dig|nmap"
    r"|curl|telnet|(?:allow|deny|block|ban|whitelist|connect)\w*|(?:log\w+|sign\w+|in|requests?|traffic) from)(?![a-z])"
    r"[^\n.]{0,20})$"
)
_NETWORK_AFTER = re.compile(r":\d{2,5}\b|/\d\d?\b| port | - - ")
# The path of a drawing runs its numbers together: `c0 1.52-.87 2.83-2.12 3.51.98.32`.
_DRAWING = re.compile(r"(?=.*(?:\d[- ]\.\d|\d[achlmsvz][\d.-]))[\d .,ACHLMQSTVZachlmqstvz-]+")


def ip_addresses(text: str, key_kind: str | None) -> Iterator[Match]:
    for match in _IP.finditer(text):
        found = match[0] if match[0].endswith("::") else match[0].rstrip(":")
        start = match.start()
        try:
            address = ipaddress.ip_address(found.replace("[.]", "."))  # as analysts write it
        except ValueError:
            continue
        if found.endswith("::") and found.count(":") < 4:  # the prefix of a whole provider
            continue
        why = ""
        if not any(address in network for network in _DOCUMENTATION):
            if not address.is_global or address.is_multicast or _PUBLIC_RESOLVERS.fullmatch(found):
                why = "it is a private or reserved address, or a public resolver's"
            elif address.version == 4 and _is_version(text, start, found, key_kind):
                why = "it reads as a version or a section's number"
        if not cleared(ip := (start, start + len(found), IP_ADDRESS, "ip-address"), why):
            yield ip


def _is_version(text: str, start: int, found: str, key_kind: str | None) -> bool:
    """Or the number of a section, an OID or the like."""
    end = start + len(found)
    if (key_kind == HARMLESS and found == text) or _PRODUCT_BEFORE.search(text, max(start - 24, 0), start):
        return True
    if key_kind in (IP_ADDRESS, ADDRESS) or "[" in found or _NETWORK_AFTER.match(text, end):
        return False
    first, *rest = map(int, found.split("."))
    # Under one in 200 addresses is made of such small numbers, and most versions are.
    if (first <= 2 and rest[0] <= 30) or (first <= 32 and sorted(rest)[1] <= 20):
        return not _NETWORK_BEFORE.search(text, max(start - 40, 0), start)
    if _DRAWING.fullmatch(text[max(start - 20, 0) : end + 20]):
        return True
    # "Request from" and "order placed at" also come before addresses.
    labelled = kind_before(text, start, most_words=1)[0] == HARMLESS or text.endswith("-", 0, start)  # pandoc-3.1.11.1
    return labelled and first < 20 and not text.endswith("from ", 0, start)
