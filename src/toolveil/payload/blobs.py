"""Base64 inside text: opened when it holds text, reported when it holds a file, or text that cannot be read."""

import base64
import binascii
import re
from collections.abc import Callable
from typing import NamedTuple

from toolveil.payload.views import Edit, Spellings, View, apply_edits

_ALPHABET = "[A-Za-z0-9+/_-]"
_CANDIDATE = re.compile(
    rf"(?<!{_ALPHABET})(?={_ALPHABET}{{6}})(?:"
    r"eyJ[\w-]++\.eyJ[\w-]++\.[\w-]*+"  # a JWT is a secret as a whole, so it is skipped
    rf"|(?P<blob>(?:{_ALPHABET}{{60,76}}+\r?\n)++(?:{_ALPHABET}++={{0,2}}+(?![^\r\n\"'<]))?"
    rf"|{_ALPHABET}{{12,}}+={{0,2}}|{_ALPHABET}{{6,11}}+==?(?![\w\"'])))"
)
_SEGMENT = re.compile(r"[A-Za-z0-9+]{16,}={0,2}")
_FROM_URLSAFE = bytes.maketrans(b"-_", b"+/")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f\x7f-\x9f]")
_READABLE_RUN = re.compile(r"[ -~]{10}")
# A ruled line or a name in code is not random, and so passes for text far more often.
_NO_BASE64 = re.compile(r"[-_/+]{5}|^(?:[A-Z]?[a-z]{2,}+|[A-Z]++|[_/-]|\d\d?\b|\d\d?(?=[A-Z_]))++$")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x19\x1c-\x1f\x7f]")
_ASCII_WORDS = re.compile(rb"[\w@.,;: +-]{11}")
_OTHER_WORDS = re.compile(rb"(?:[\x81-\x9f][\x40-\xfc]|[\x80-\xff\d\s,.;:-])*+")
# Western text has few bytes above 127, and those stand alone.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3}|[\x81-\x84\x86-\x90\x95\x98-\x9f]")
_JIS_SHIFT = b"\x1b$B"  # what follows in ISO-2022-JP only looks like ASCII
_CODECS: tuple[tuple[str, Callable[[bytes], bool]], ...] = (
    ("utf-8", lambda data: _JIS_SHIFT not in data),
    ("utf-16-le", lambda data: data.startswith(b"\xff\xfe") or data[1::2].count(0) >= len(data) * 0.4),
    ("utf-16-be", lambda data: data.startswith(b"\xfe\xff") or data[::2].count(0) >= len(data) * 0.4),
    (
        "cp1252",
        lambda data: (
            len(data) >= 24
            and len(data.decode("ascii", "ignore")) >= len(data) * 0.85
            and not (_NOT_WESTERN.search(data) or _JIS_SHIFT in data)
        ),
    ),
)
IMAGE = "an image"
_SIGNATURES = {
    "a PDF": rb"%PDF-\d",
    IMAGE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}",
    "an archive": rb"PK\x03\x04|PK\x05\x06|\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd"
    rb"|.{257}ustar[\x00 ]",
    "an office document": rb"\xd0\xcf\x11\xe0",
    "a database": rb"SQLite format 3\x00|PAR1\x15",
    "a media file": rb"RIFF....(?:WAVE|AVI )|ID3[\x02-\x04]|OggS\x00|fLaC|\x00...ftyp|\x1a\x45\xdf\xa3|.{128}DICM\x02",
}
_KINDS = list(_SIGNATURES)
_SIGNATURE = re.compile(b"|".join(b"(%s)" % signature for signature in _SIGNATURES.values()), re.DOTALL)


def file_kind(head: bytes) -> str | None:
    match = _SIGNATURE.match(head)
    return _KINDS[match.lastindex - 1] if match and match.lastindex else None


class Attachment(NamedTuple):
    start: int
    end: int
    kind: str


class Base64Text(View):
    __slots__ = ("_blob", "_codec", "end", "start")

    def __init__(self, text: str, codec: str, parent: View, start: int, end: int) -> None:
        super().__init__(text, parent)
        self.start, self.end, self._codec, self._blob = start, end, codec, parent.text[start:end]

    def lift(self, edits: list[Edit], spellings: Spellings) -> list[Edit]:
        text, blob = apply_edits(self.text, edits), self._blob
        spellings.setdefault(("base64", self.text), blob)
        is_unpadded = "\n" not in blob and len(blob) % 4 > 0
        # A blob that shows neither alphabet is taken as URL-safe if it has dropped its padding.
        is_urlsafe = "-" in blob or "_" in blob or (is_unpadded and "+" not in blob and "/" not in blob)
        encode = base64.urlsafe_b64encode if is_urlsafe else base64.b64encode
        encoded = encode(text.encode(self._codec, "replace")).decode()
        if "\n" in blob:
            width = len(blob.splitlines()[0])
            lines = (encoded[start : start + width] for start in range(0, len(encoded), width))
            encoded = ("\r\n" if "\r" in blob else "\n").join(lines)
        elif is_unpadded:
            encoded = encoded.rstrip("=")
        return [Edit(self.start, self.end, spellings.get(("base64", text), encoded))]


def _as_text(data: bytes) -> tuple[str, str] | None:
    """Base64 names no character set. Random bytes, such as a key or a hash, fit none of these."""
    for codec, fits in _CODECS:
        try:
            text = data.decode(codec) if fits(data) else ""
        except UnicodeDecodeError:
            continue
        # Mail logins and protobuf put a few control characters between their strings, and padded records many.
        may_have_controls = codec == "utf-8" and len(data) >= 16
        controls = len(text) - len(_CONTROL.sub("", text))
        if text and (
            not controls or (may_have_controls and (controls <= len(text) // 6 or _READABLE_RUN.search(text)))
        ):
            return text, codec
    return None


def _is_other_text(data: bytes) -> bool:
    """Text in Shift-JIS, GBK, Windows-1251 or the like. Random bytes pass about once in 100,000 times."""
    if len(data) < 16 or _CONTROL_BYTE.search(data):
        return False
    is_certain = len(data) >= 100 or _JIS_SHIFT in data
    return is_certain or bool(_ASCII_WORDS.search(data) or (len(data) >= 24 and _OTHER_WORDS.fullmatch(data)))


def _open(view: View, start: int, end: int) -> Base64Text | Attachment | None:
    blob = view.text[start:end].rstrip()
    end = start + len(blob)
    try:
        data = binascii.a2b_base64(blob.encode().translate(_FROM_URLSAFE, b"\r\n=") + b"==")
    except binascii.Error:
        return None
    if kind := file_kind(data):
        return Attachment(start, end, kind)
    if decoded := _as_text(data):
        return Base64Text(*decoded, view, start, end)
    # To guess its character set would be to read its names as other letters, and let them pass.
    is_text = _is_other_text(data) and not _NO_BASE64.search(blob)
    return Attachment(start, end, "text in a character set other than Unicode") if is_text else None


def find_blobs(view: View) -> list[Base64Text | Attachment]:
    blobs = []
    for match in _CANDIDATE.finditer(view.text) if len(view.text) > 6 else ():
        if not match["blob"] or match["blob"].islower():
            continue
        if blob := _open(view, *match.span()):
            blobs.append(blob)
            continue
        # One step of a URL's path, or one line among several, can be base64 by itself.
        for segment in _SEGMENT.finditer(view.text, *match.span()) if len(match[0]) > 16 else ():
            if segment.span() != match.span() and (blob := _open(view, *segment.span())):
                blobs.append(blob)
    return blobs
