"""Which fields the model reads, and under what context. Training uses these same functions."""

import re

from toolveil.detect.rules.context import kind_of_key, words_in
from toolveil.detect.rules.vocabulary import HARMLESS
from toolveil.payload import Field, Kind

_PLAIN_KEY = re.compile(r"[a-z_$@#.:/-][!-~]*|[A-Z\d_]+")
_CODE = re.compile(r"[A-Z#-]{0,8}\d[A-Z\d#:.+/-]{0,60}|[\da-f-]{7,64}")
_PREFIXED_ID = re.compile(r"[a-z]{1,20}_[A-Za-z\d_-]{1,100}")
_WHOLE_NUMBER = re.compile(r"\d{3,20}")
_TWO_LETTERS_OR_DIGITS = re.compile(r"[^\W_].*?[^\W_]|[^\W\x00-\x7f]", re.DOTALL)


def can_be_personal(field: Field, text: str) -> bool:
    """False for what a model need never see: a key such as `order_id` and the code under it, decimals, punctuation."""
    if _CODE.fullmatch(text) and kind_of_key(field.label[-120:]) == HARMLESS:
        return False
    if _PREFIXED_ID.fullmatch(text) and field.label.endswith(("id", "Id", "ID", "ids", "Ids")):
        return False
    if field.kind is Kind.NUMBER:
        return bool(_WHOLE_NUMBER.fullmatch(text))
    if field.kind is Kind.KEY and _PLAIN_KEY.fullmatch(text):
        return False
    return bool(_TWO_LETTERS_OR_DIGITS.search(text))


def keys_of(field: Field) -> tuple[str, str]:
    """The name of the object that a field is in, and the field's own."""
    keys = [step[-60:] for step in field.path[-6:] if isinstance(step, str)]
    return keys[-2] if len(keys) > 1 else "", "#" if field.kind is Kind.KEY else field.label[-60:]


def context_text(tool_name: str, parent: str, label: str) -> str:
    """`sendEmail`, `to`, `display_name` becomes "send email | to . display name"."""
    tool, outer, inner = (
        " ".join(words_in(name)[-5:]) if name.isascii() and name != "#" else name[-24:]
        for name in (tool_name, parent, label)
    )
    return f"{tool} | {outer} . {inner}" if outer else f"{tool} | {inner}"
