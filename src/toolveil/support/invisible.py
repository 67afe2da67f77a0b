"""Characters that show as nothing, or reorder others, could hide a value from the person who is looking for it."""

import re

_BEYOND_ASCII = re.compile(r"[^\t\n -~]")
# Python calls these printable, though they show as nothing: fillers, variation selectors, the empty Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def spelled_out(text: str, form: str) -> str:
    """With the code of each such character in its place, formatted by `form`."""

    def shown(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() and not _BLANK.match(match[0]) else form.format(ord(match[0]))

    return _BEYOND_ASCII.sub(shown, text)
