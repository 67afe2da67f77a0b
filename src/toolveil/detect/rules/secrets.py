"""Credentials that their format or their place gives away."""

import re
from collections.abc import Iterator

from toolveil.categories import SECRET
from toolveil.detect.rules.shapes import Match, is_secret

_VENDOR_KEYS = {
    "AWS": r"A[KS]IA[A-Z2-7\d]{16}",
    "Anthropic, OpenAI": r"sk-(?=[a-z-]{0,20}[A-Z\d])[\w-]{20,}+",
    "Databricks": r"dapi[\da-f]{32}",
    "DigitalOcean": r"do[opr]_v1_[\da-f]{64}",
    "GitHub": r"gh[pousr]_\w{30,}+|github_pat_\w{22,}+",
    "GitLab": r"gl(?:pat|rt|dt|ptt)-[\w-]{20,}+",
    "Google": r"AIza[\w-]{30,}+|ya29\.[\w.-]{20,}+|GOCSPX-[\w-]{20,}+",
    "Groq, xAI": r"(?:gsk_|xai-)[A-Za-z\d]{40,}+",
    "HashiCorp Vault": r"hv[sb]\.[\w-]{24,}+",
    "Hugging Face": r"hf_[A-Za-z\d]{30,}+",
    "JWT": r"eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w.-]*[\w-]",
    "Linear, Notion": r"(?:lin_api_|ntn_|secret_)[A-Za-z\d]{40,}+",
    "Mailgun": r"key-[\da-f]{32}",
    "npm": r"npm_[A-Za-z\d]{36}",
    "PyPI": r"pypi-AgE[\w-]{40,}+",
    "SendGrid": r"SG\.[\w-]{16,}+\.[\w-]{16,}+",
    "Shopify": r"shp(?:at|ca|pa|ss)_[\da-fA-F]{32}",
    "Slack": r"x(?:ox[abeprs]|app)-[\w-]{10,}+",
    "Stripe": r"[sr]k_(?:live|test)_\w{10,}+|whsec_[\w+/=]{20,}+",
    "Telegram": r"\d{8,10}:AA[\w-]{33}",
    "Twilio": r"SK[\da-f]{32}",
    "password hash": r"\$2[aby]\$\d\d\$[\w./]{53}|\$argon2i?d?\$[\w$=,+/]{30,}+",
}
_VENDOR_KEY = re.compile(r"(?<![\w-])(" + "|".join(_VENDOR_KEYS.values()) + ")", re.ASCII)
# Every vendor's key has 15 characters or more and no space, and such runs are far quicker to find.
_LONG_RUN = re.compile(r"[!-~][!-~]{14,}+")

_ARGUMENT = r"""(?:"([^"\n\x00]{1,200})"|'([^'\n\x00]{1,200})'|([^\s"'\x00-][^\s"'\x00]{0,200}+))"""
# Each row: text that must be present (a cheap test), and a pattern in which the group that matched is the secret.
_IN_PLACE = tuple(
    (needle, re.compile(pattern))
    for needle, pattern in (
        (
            "private key",  # with no END line, the key is taken to run to the end of the text
            r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?=\s*+[\w+/])"
            r"(?:.*?-----END [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----|.*))",
        ),
        ("://", r"://[^\s/:@\x00]{0,100}+:([^\s/\x00]{1,200})@(?=[\w\[])"),
        ("://", r"://([A-Za-z\d_-]{20,200}+)@"),
        ("hooks.slack.com", r"hooks\.slack\.com/services/([\w/]{20,200})"),
        ("/webhooks/", r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{30,200})"),
        ("sig", r"(?i)[?&](?:sig|signature|x-amz-signature|x-goog-signature)=([\w+/=-]{16,}+)"),
        ("key=", r"[?&]key=((?=[A-Za-z_-]{0,40}\d)[\w-]{20,}+)"),
        (
            "authorization",
            r"(?i)authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token|bot) ([\w.~+/=|:-]++)",
        ),
        ("bearer ", r"(?i)\bbearer ((?=[a-z_.-]{0,40}\d)[\w.~+/=-]{8,}(?<!\.))"),
        ("--", rf"--(?<!\S--)(?:[a-z]{{1,20}}-){{0,2}}(?:password|passwd|pass|token|secret|api-?key) {_ARGUMENT}"),
        ("curl", r"""-(?<!\S-)(?:u|-user) ?["']?[^\s:"']{1,100}+:([^\s"'\x00]{1,200}+)"""),
        ("mysql", rf"mysql(?<!\wmysql)\w{{0,8}} [^\n|;&]{{0,200}}?(?<= )-p{_ARGUMENT}"),
        ("#define", r'#define +(?:\w{0,40}_)?(?:PASSWORD|PASS|PWD?|SECRET|TOKEN|API_KEY) +"([^"\n\x00]{1,200})"'),
        ("sshpass", rf"sshpass -p ?{_ARGUMENT}"),
        ("redis-cli", rf"redis-cli [^\n|;&]{{0,200}}?(?<= )-a {_ARGUMENT}"),
        ("identified by", r"(?i)identified by '([^'\n\x00]{1,200})'"),
        ("password '", r"\b(?:PASSWORD|(?i:with password)) '([^'\n\x00]{1,200})'"),
    )
)


_COOKIE_HEADER = re.compile(r"(?i)\bcookie: ?[^\n\"']++")
_COOKIE_VALUE = re.compile(r"(?<![\w-])(?!(?i:expires|domain|path)=)[\w-]++=([^\s;\x00]{8,}+)")


def secrets(text: str, key_kind: str | None) -> Iterator[Match]:
    if len(text) < 12:
        return
    lowered = text.lower()
    matches = [match for needle, pattern in _IN_PLACE if needle in lowered for match in pattern.finditer(text)]
    for run in _LONG_RUN.finditer(text):
        matches += _VENDOR_KEY.finditer(text, *run.span())
    for match in matches:
        group = match.lastindex or 0
        if is_secret(match[group]):
            yield *match.span(group), SECRET
    for header in _COOKIE_HEADER.finditer(text) if "cookie:" in lowered else ():
        yield from (
            (*value.span(1), SECRET) for value in _COOKIE_VALUE.finditer(text, *header.span()) if is_secret(value[1])
        )
