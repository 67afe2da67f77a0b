"""Character classes for regular expressions, where Python's own fall short."""

# Scripts written without spaces: each character has to count as a word.
UNSPACED = r"\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
# `\w` leaves out combining marks, and so would end a word in the middle of Hindi or of a decomposed "é".
MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
# A letter or digit of a script that puts spaces between words.
WORD_CHAR = rf"(?:[^\W_{UNSPACED}]|[{MARKS}])"
