"""Credentials that their format or their place gives away."""

import re
from collections.abc import Iterator
from functools import cache

from toolveil.categories import SECRET
from toolveil.detect.rules.clearing import Match, cleared
from toolveil.detect.rules.context import kind_before
from toolveil.detect.rules.literals import A_NAME, is_a_name, why_no_literal
from toolveil.detect.rules.shapes import ONE_TIME_CODE
from toolveil.detect.rules.vendors import vendor_keys
from toolveil.detect.rules.vocabulary import CODE, PIN

_ARGUMENT = r"""(?:"([^"\n\x00]{1,200})"|'([^'\n\x00]{1,200})'|([^\s"'\x00-][^\s"'\x00]{0,200}+))"""
# The rest of a command, up to one of its options.
_OPTIONS = r"[^\n|;&]{0,200}?(?<= )"
# For each program, what stands between its name and the password on its command line.
_COMMANDS = {
    "mysql": rf"\w{{0,8}} {_OPTIONS}-p",
    "mariadb": rf" {_OPTIONS}-p",
    "mongo": rf"[a-z]{{0,7}} {_OPTIONS}(?:-u|--username) \S+ -p ",
    "redis-cli": rf" {_OPTIONS}-a ",
    "sqlcmd": rf" {_OPTIONS}-P ",
    "mosquitto_": rf"[ps]ub {_OPTIONS}-P ",
    "ldap": rf"(?:search|add|modify|delete|whoami) {_OPTIONS}-w ",
    "sshpass": " -p ?",
    "smbclient": rf" {_OPTIONS}-U ?[^\s%]+%",
    "htpasswd": r" -[cBm]*b[cBm]* \S+ \S+ ",
    "keytool": rf" {_OPTIONS}-(?:store|key)pass ",
    "openssl": rf" {_OPTIONS}pass:",
    **{f"{name} login": rf" {_OPTIONS}-p " for name in ("docker", "podman", "az", "oc", "registry")},
    "gh secret set": rf" {_OPTIONS}(?:--body|-b) ",
    "zip": rf" {_OPTIONS}-P ",
    "unzip": rf" {_OPTIONS}-P ",
    "7z": rf"a? [aelx] {_OPTIONS}-p",
}
_ORACLE_LOGIN = r"\w+/([^\s\"'@\x00]{1,200})"
_READS_A_PASSWORD = r"(?=[\"']? ?\| ?(?:sudo -S |(?:sudo )?chpasswd|[^\n|;&]{0,200}?--password-stdin))"
# Each row: the rule, text that must be present (a cheap test), and a pattern whose matching group is the secret.
_IN_PLACE = (
    (
        "private-key",
        "private key",  # with no END line, the key is taken to run to the end of the text
        r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?=\s*+(?:[\w+/]{16}|[\w-]+: ))"
        r"(?:.*?-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----|.*))",
    ),
    ("url-credentials", "://", r"://[^\s/:@\x00]{0,100}+:([^\s/\x00]{1,200})@(?=[\w\[])"),
    ("url-credentials", "://", r"://([A-Za-z\d_-]{20,200}+)@"),
    ("connection-string", "@tcp(", r":(?<=\w:)([^\s:\x00]{1,200}?)@tcp\("),
    ("connection-string", "jdbc:oracle", rf"jdbc:oracle:\w+:{_ORACLE_LOGIN}"),
    ("command-line", "sqlplus", rf"sqlplus (?:-\w )?{_ORACLE_LOGIN}"),
    ("connection-string", "={", r"(?i);(?:pwd|password)=\{((?=\w*[^\w\s.()\[\]'\"}])[^{}\n\x00]{1,200})\}"),
    ("pgpass", ":543", r"(?<=[\w*]):543\d:[\w*-]+:[\w*-]+:([^\s\"'\x00]{1,200}+)"),
    ("netrc", "machine ", rf"machine \S+\s+login \S+\s+password {_ARGUMENT}"),
    ("setting", "requirepass ", rf"(?m)(?:^|--)requirepass {_ARGUMENT}"),
    ("basic-auth", "auth", r"""(?:auth ?= ?|BasicAuth)\((?:"[^"\n]*"|'[^'\n]*'), ?["']([^"'\n\x00]+)["']\)"""),
    ("webhook", "hooks.slack.com", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/+]{20,200})"),
    ("webhook", "/webhooks/", r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{30,200})"),
    ("webhook", "/webhookb2/", r"webhook\.office\.com/webhookb2/([\w@/-]{60,300})"),
    ("signed-url", "sig", r"(?i)[?&](?:sig|signature|x-amz-signature|x-goog-signature)=([\w+/=-]{16,}+)"),
    ("signed-url", "key=", r"[?&]key=((?=[A-Za-z_-]{0,40}\d)[\w-]{20,}+)"),
    (
        "authorization",
        "authorization",
        r"(?i)authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token|bot) ([\w.~+/=|:-]++)",
    ),
    ("authorization", "bearer ", r"(?i)\bbearer ((?=[a-z_.-]{0,40}\d)[\w.~+/=-]{8,}(?<!\.))"),
    (
        "command-line",
        "--",
        r"--(?<![^\s\"']--)(?!no-|ask-|with-)(?:[a-z]{1,20}-){0,2}(?:password|passwd|pass|token|secret|api-?key) "
        rf"(?!(?:options?|flags?|and|or|is|to|are|argument|parameter|for|in|if|when|was|will|can)\b){_ARGUMENT}",
    ),
    ("command-line", "curl", r"""-(?<!\S-)(?:u|-user)[ =]?["']?[^\s:"']{1,100}+:([^\s"'\x00]{1,200}+)"""),
    *(
        ("command-line", name, rf"{name}(?<![\w-]{name})(?<!name {name}){lead}{_ARGUMENT}")
        for name, lead in _COMMANDS.items()
    ),
    ("command-line", "echo ", rf"echo (?:-n )?[\"']?(?:\w+:)?([^\s\"'\x00]{{1,200}}+){_READS_A_PASSWORD}"),
    ("default-value", ":-", r"\$\{\w{0,40}(?:PASSWORD|PASS|SECRET|TOKEN|API_KEY):-([^\s{}\x00]{1,200})\}"),
    ("sql-password", "identified by", r"(?i)identified by '([^'\n\x00]{1,200})'"),
    ("sql-password", "password '", r"\b(?:PASSWORD|(?i:with password)) '([^'\n\x00]{1,200})'"),
    (
        "one-time-code",
        "/device",
        r"(?s)/device(?:login)?\b.{0,80}?\b([A-Z\d]{4}-[A-Z\d]{4}|(?<=code )[A-Z\d]{9})\b",
    ),
    ("one-time-code", "/device", r"(?s)(?<![\w-])([A-Z\d]{4}-[A-Z\d]{4})\b(?=\s.{0,80}?/device\b)"),
)
# Most texts need none of them, and compiling all would slow every start.
_compiled = cache(re.compile)
_COOKIE_HEADER = re.compile(r"(?i)\bcookie: ?[^\n\"']++")
_COOKIE_VALUE = re.compile(r"(?<![\w-])(?!(?i:expires|domain|path)=)[\w-]++=([^\s;\x00]{8,}+)")


def secrets(text: str, key_kind: str | None) -> Iterator[Match]:
    yield from vendor_keys(text)
    lowered = text.lower()
    rows = [(rule, _compiled(pattern)) for rule, needle, pattern in _IN_PLACE if needle in lowered]
    found = [(rule, match) for rule, pattern in rows for match in pattern.finditer(text)]
    for header in _COOKIE_HEADER.finditer(text) if "cookie:" in lowered else ():
        found += (("cookie", value) for value in _COOKIE_VALUE.finditer(text, *header.span()))
    for rule, match in found:
        group = match.lastindex or 0
        why = why_no_literal(match[group]) or (A_NAME if is_a_name(match[group], "") else "")
        if not cleared(secret := (*match.span(group), SECRET, rule), why):
            yield secret


_PASSWORD_LIKE = re.compile(
    r"(?<![^\s\"'`“])(?=[^\s\d]{0,40}+\d)(?=[^\sA-Za-z]{0,40}+[A-Za-z])[^\s\"'`”\x00]{6,64}+(?<!\x00)"
)
LINK = r"""(?:\b(?i:is|was|to|es|ist|lautet|est)|[éè:是は는]) ?["'`“]?"""
_LINK = re.compile(f"(?:{LINK})$")
_AS_KEY = re.compile(r"(?:^|[^\w ] ?|  )[\w-]+[\"'?]?: ?[\"'`]?$")
_IN_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[<].*|.*(?://|::).*|[a-z\d_.-]+/[a-z\d_./-]+|[a-z\d]+(?:_[a-z\d]+)*_[a-z]+|(?i:(?:oauth|sha|base|utf|u?int|aes|argon|pbkdf)-?\d+)"
)


def passwords_in_prose(text: str, key_kind: str | None) -> Iterator[Match]:
    """As in "the password is hunter22"."""
    for match in _PASSWORD_LIKE.finditer(text):
        start, value = match.start(), match[0].rstrip(".,;)")
        is_announced = _LINK.search(text, max(start - 10, 0), start) and kind_before(text, start, 1)[0] == SECRET
        # `password: ...` as a key is for `assignments`, which can tell a literal from a variable.
        if is_announced and not _AS_KEY.search(text, max(start - 60, 0), start):
            secret = start, start + len(value), SECRET, "password-in-prose"
            if not cleared(secret, "it reads as code" if _IN_CODE.fullmatch(value) else why_no_literal(value)):
                yield secret


# Each label of a one-time code has one of these.
CODE_WORD = r"od(?:es?|igos?|ice|ici)\b|ODES?\b|ódigo|код|[码碼]|コード|코드|[Rr]ecovery [Kk]ey"
_CODE_WORD = re.compile(CODE_WORD)
_CODE = re.compile(rf"(?<![\w-])(?:{ONE_TIME_CODE})(?![A-Za-z\d_-]|[.(]\w)")
_NEXT_CODE = re.compile(rf"[\s,;*\"'`-]{{1,12}}?(?:and |\d\d?[.)] +)?({_CODE.pattern})")


def one_time_codes(text: str, key_kind: str | None) -> Iterator[Match]:
    """A device, sign-in or recovery code after its label, with the rest of a list of them."""
    position = 0
    for sign in _CODE_WORD.finditer(text):
        first = _CODE.search(text, max(sign.end(), position), sign.end() + 100)
        code = first and _CODE.match(text, first.start())  # in full, wherever the search stopped
        if not code or kind_before(text, code.start(), 2)[0] not in (CODE, PIN):
            continue
        yield *code.span(), SECRET, "one-time-code"
        position = code.end()
        while (following := _NEXT_CODE.match(text, position)) and len(following[1]) == len(code[0]):
            yield *following.span(1), SECRET, "one-time-code"
            position = following.end()
