"""Which tokens in a call become their values. Each is judged as its value would be, before anything is restored."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from toolveil.categories import EMAIL
from toolveil.detect import Scan, Span
from toolveil.detect.rules import Rules
from toolveil.errors import Blocked
from toolveil.payload import Kind
from toolveil.payload.layers import fold
from toolveil.payload.splice import as_written
from toolveil.pipeline.commands import Commands
from toolveil.pipeline.decide import Decision, Declared, Judge
from toolveil.pipeline.mentions import Mention
from toolveil.pipeline.paths import Paths

_RECIPIENTS = ("to", "cc", "bcc", "recipient", "recipients", "reply_to")
_URL = re.compile(r"(?:(?<!<)/|mailto:|[?&]\w++=)[^\s\"<>]*+")
_OPENS = re.compile(r"(?:\A|(?<=[\s,;—、，<>(\"'“‘«*]))")
_CLOSES = re.compile(r"[,;—、，]|(?:['’]s)?[.:!?)>\"'”’»*]{0,8}(?:[\s,;]|\Z|</|<br)")


def due(mentions: Iterable[Mention], judge: Judge) -> list[Mention]:
    """Those that stand where the policy gives the tool a value, if it is one that the tool may have."""
    without_urls = cache(lambda text: _URL.sub(lambda url: "/" * len(url[0]), text))

    def stands_alone(span: Span) -> bool:
        """Not in a key or in base64, where a value would slip past whoever reads the call, and not in other text.

        "[EMAIL_...].other.example" would hand the value to another domain, and so would a link.
        """
        if span.field.kind is not Kind.STRING or span.field.inside:
            return False
        places = ((span.field.text, span.start, span.end), as_written(span.field, span.start, span.end))
        return all(_OPENS.match(without_urls(at), start) and _CLOSES.match(at, end) for at, start, end in places)

    def is_due(span: Span) -> bool:
        grant = judge.grant(span.field.path, span.category) if span.category else None
        # A mailer can be inside, with a list that is meant for its recipients. Its mail leaves all the same.
        is_recipient = judge.tool.restore and span.category == EMAIL and span.field.label.lower() in _RECIPIENTS
        may_be_anywhere = judge.tool.inside and grant == "any" and not is_recipient
        return bool(grant) and (may_be_anywhere or stands_alone(span))

    return [mention for mention in mentions if is_due(mention.span)]


def grant(scan: Scan, mentions: Sequence[Mention], judge: Judge, declared: Declared, rules: Rules) -> list[Decision]:
    """The tokens to restore. Raises `Blocked` if one that is due cannot be, or must not be."""
    if not mentions:
        return []
    granted = []
    commands = Commands(scan)
    # A value has one token, named for what it was first found as.
    kinds_in = cache(lambda value: [kind for _, _, kind, _ in rules.find(fold(value))] if judge.tool.block else [])
    for span, token, value in due(mentions, judge):
        if not token and not judge.tool.save_placeholders:
            raise Blocked(
                f"the {span.category} placeholder at {Paths(scan).place(span.field.path)} has expired, was altered or "
                "is not from this conversation, so its value cannot be filled in; copy it exactly as you were given "
                "it, or look the value up again"
            )
        if not token or not judge.may_restore(span.field.path, span.category, value, declared):
            continue
        for category in (span.category, *kinds_in(value)):
            if judge.blocks(span.field.path, category):
                raise Blocked(f"the policy blocks {category} at {Paths(scan).place(span.field.path)}")
        if language := commands.misread_in(span, value):
            raise Blocked(
                f"the value of the {span.category} token at {Paths(scan).place(span.field.path)} holds characters "
                f"that {language} would not read as data; put the token in quotes or, if it is in quotes already, "
                "pass it in an argument that is not run"
            )
        granted.append(Decision(span, "restored", token))
    return granted
