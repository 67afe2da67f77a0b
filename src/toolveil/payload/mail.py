"""The layers of an email: encoded words in its headers (RFC 2047), and a quoted-printable body."""

import binascii
import quopri
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from toolveil.payload.views import Edit, Encoding, Spellings, Unescaped, View, apply_edits

_CHARSET = (
    r"utf-?8|us-ascii|iso-8859-(?:[1-9]|1[013-6])|iso-2022-(?:jp|kr)|windows-125[0-8]|shift[_-]jis|euc-(?:jp|kr)"
    r"|gb2312|gbk|gb18030|big5|ks_c_5601-1987|koi8-[ru]|tis-620"
)
_DATA = r"[!->@-~]*+"
# Words that follow one another are one text, which may be cut anywhere.
_WORDS = re.compile(rf"(?ai)=\?({_CHARSET})\?([bq])\?({_DATA}(?:\?=\s++=\?\1\?\2\?{_DATA})*+)\?=")
_BETWEEN_WORDS = re.compile(r"\?=\s+=\?[^?]+\?.\?")
_NOT_PLAIN = re.compile(rb"[^A-Za-z0-9 ]")

_IS_QUOTED_PRINTABLE = re.compile(r"(?i)-(?<=content-transfer-)encoding: *quoted-printable")
_TAIL = r"(?:(?:=\r?\n)?=[89AB][\dA-F])"
_QUOTED = re.compile(
    rf"=\r?\n|=(?:[0-7][\dA-F]|[CD][\dA-F]{_TAIL}|E[\dA-F]{_TAIL}{{2}}|F[0-4]{_TAIL}{{3}}|[A-F89][\dA-F])"
)
_QUOTING = Encoding("quoted", lambda text: quopri.encodestring(text.encode(errors="replace")).decode(), True)


class _Piece(NamedTuple):
    """A stretch of the decoded text, with its place in the parent. Plain text has no charset."""

    text: str
    source_start: int
    source_end: int
    charset: str = ""
    is_base64: bool = False

    def encoded(self, text: str) -> str:
        data = text.encode(self.charset, "replace")
        if self.is_base64:
            return binascii.b2a_base64(data, newline=False).decode()
        return _NOT_PLAIN.sub(lambda byte: b"=%02X" % byte[0][0], data).decode().replace(" ", "_")


def _pieces(text: str) -> Iterator[_Piece]:
    position = 0
    for words in _WORDS.finditer(text):
        charset, is_base64, parts = words[1], words[2] in "bB", _BETWEEN_WORDS.split(words[3])
        try:
            data = [binascii.a2b_base64(part + "==") if is_base64 else binascii.a2b_qp(part, True) for part in parts]
        except binascii.Error:
            continue
        yield _Piece(text[position : words.start()], position, words.start())
        yield _Piece(b"".join(data).decode(charset, "replace"), *words.span(3), charset, is_base64)
        position = words.end()
    yield _Piece(text[position:], position, len(text))


class EncodedWords(View):
    """Text with each `=?UTF-8?Q?J=C3=BCrgen?=` as it reads, among the words around it."""

    __slots__ = ("_pieces", "_starts")
    parent: View

    def __init__(self, parent: View) -> None:
        self._pieces = [piece for piece in _pieces(parent.text) if piece.text]
        self._starts = [0]
        for piece in self._pieces:
            self._starts.append(self._starts[-1] + len(piece.text))
        super().__init__("".join(piece.text for piece in self._pieces), parent)

    def lift(self, edits: list[Edit], spellings: Spellings) -> list[Edit]:
        by_piece: defaultdict[int, list[Edit]] = defaultdict(list)
        for start, end, text in edits:
            index = bisect_right(self._starts, start) - 1
            while (offset := self._starts[index]) < end:
                by_piece[index].append(Edit(max(start - offset, 0), min(end, self._starts[index + 1]) - offset, text))
                index, text = index + 1, ""
        lifted = []
        for index, inner in by_piece.items():
            piece = self._pieces[index]
            first, last = piece.source_start, piece.source_end
            if not piece.charset:
                lifted += [Edit(first + start, first + end, text) for start, end, text in inner]
                continue
            name, text = f"{piece.charset} {piece.is_base64}", apply_edits(piece.text, inner)
            spellings.setdefault((name, piece.text), self.parent.text[first:last])
            lifted.append(Edit(first, last, spellings.get((name, text)) or piece.encoded(text)))
        return lifted


def _unquote(sequence: str) -> str:
    # One byte above 127 is a letter of a Western character set, and several are UTF-8.
    data = binascii.a2b_qp(sequence)
    return data.decode("utf-8" if len(data) > 1 else "latin-1", "replace")


class QuotedPrintable(Unescaped):
    """Text with `=40` as "@", and with the lines that were cut at 76 characters joined."""

    __slots__ = ()

    def encoding_of(self, source_start: int, source_end: int) -> Encoding:
        return _QUOTING


def mail_layers(view: View) -> Iterator[View]:
    if "=?" in view.text and _WORDS.search(view.text):
        yield (view := EncodedWords(view))
    if "rintable" in view.text and _IS_QUOTED_PRINTABLE.search(view.text):
        yield QuotedPrintable(view, (0, len(view.text)), _QUOTED, _unquote)
