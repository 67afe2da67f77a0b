"""What a word is, for regular expressions, where Python's own classes fall short."""

HANGUL = r"\uac00-\ud7af"
# Scripts in which no space shows where a word ends, so that each character has to count as one.
# Korean has spaces, but writes its particles straight after the word.
UNSPACED = rf"\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff{HANGUL}"
# `\w` leaves out combining marks, and so would end a word in the middle of Hindi or of a decomposed "é".
MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
# A letter or digit of a script that puts spaces between words.
WORD_CHAR = rf"(?:[^\W_{UNSPACED}]|[{MARKS}])"


def word_pattern(*, digits_apart: bool) -> str:
    """Matches one word. `sha256` is two with the digits apart, and else one."""
    number, digit = (r"\d+|", r"\d") if digits_apart else ("", "")
    return rf"[{UNSPACED}]|{number}(?:[^\W{digit}_{UNSPACED}]++|(?!\d)[{MARKS}])++"
