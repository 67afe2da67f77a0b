"""Links in a server's text. A client or an agent may fetch one, which would hand a value in it to the server."""

import re
from functools import cache

from toolveil.payload import Field
from toolveil.payload.splice import as_written
from toolveil.pipeline.tokens import Place

# An address that HTML or Markdown encloses may hold spaces. Any other ends at the first.
_LINK = re.compile(
    r"""
    (?: \b(?:href|src|srcset|action|poster|url) \s{0,9}[=(]\s{0,9} (?:"[^"]*+|'[^']*+|\S*+)
      | \]\( \s{0,9} (?:<[^>\n]*+|\S*+)
      | (?: // | \b(?:https?|mailto): | \bwww\. | (?<=\w\.\w\w)[/?] | (?<=\w\.\w\w\w)[/?] ) \S*+
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def outside_links(places: list[Place]) -> list[Place]:
    blanked = cache(lambda text: _LINK.sub(lambda link: " " * len(link[0]), text))

    def is_in_link(field: Field, start: int, end: int) -> bool:
        """As it is read and as it is written, where "%20" is no space; and so for any base64 around it."""
        spellings = ((field.text, start, end), as_written(field, start, end))
        if any(blanked(text)[at] != text[at] for text, at, _ in spellings):
            return True
        return is_in_link(*field.inside) if field.inside else False

    return [(field, token) for field, token in places if not is_in_link(field, token.start, token.end)]
