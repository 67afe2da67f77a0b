"""Text as the model's token ids. Training uses this too."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toolveil.detect import TAKEN
from toolveil.support.letters import HANGUL

# Every model's vocabulary starts with these.
START, PAD, SEPARATOR = 0, 1, 2
MOST_CONTEXT_TOKENS = 20
# Between texts that are decoded as one. No span reaches across it.
BETWEEN_TEXTS = TAKEN * 2

# Keeps the place of an accent that was joined to its letter.
_FILLER = "\x01"
_SPACE = re.compile(r"[^\S\n\t ]|[\x01-\x08\x0e-\x1f▁\ud800-\udfff]")
_DECOMPOSED = re.compile(r"\w[\u0300-\u036f\u3099\u309a]+")
_LATER_DIGITS = re.compile(r"(?<=[0-9]{2})[0-9]+")
# Earlier finds, and data that is too long to be a word or a password.
_HIDDEN = re.compile(rf"{TAKEN}+|(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{{300,}}+")
# A digest after its algorithm's name, as lock files have thousands.
_DIGEST = re.compile(r"(?:sha(?:1|256|384|512)[-:]|h1:)(?:[\da-f]{40,128}+|[A-Za-z0-9+/]{27,86}+==?+)(?![\w+/=$])")
_WORD_OPENER = re.compile(r"""(?:["(\[{=,;|>:_/\\]|(?<=\w)[+-]|(?<!\w)')(?=[A-Za-z\xc0-\u04ff])|¶(?=[^¶])""")
_HIDDEN_GAP = re.compile(
    # Korean joins these to a name, and a piece that held the end of both could not tell where the name ends.
    rf"(?<=[{HANGUL}]{{2}})(?=[님씨]|(?:에게|한테|이랑|[은는이가을를의에와과도께랑])(?![{HANGUL}]))"
    # Russian initials often follow a surname with no dots, and as one piece they read as an abbreviation.
    r"|(?<=[а-яё] [А-ЯЁ])(?=[А-ЯЁ]\b)"
)


def _composed(match: re.Match[str]) -> str:
    composed = unicodedata.normalize("NFC", match[0])
    return composed.ljust(len(match[0]), _FILLER) if len(composed) < len(match[0]) else match[0]


def _hidden(match: re.Match[str]) -> str:
    return "■".ljust(len(match[0]))


def _aligned(text: str) -> str:
    """The same length as `text`, so that offsets carry over.

    A number keeps two digits and its length: that tells a year from a phone, and leaves nothing to memorise.
    """
    text = _SPACE.sub(" ", text)
    if not text.isascii():
        text = _DECOMPOSED.sub(_composed, text)
    text = _HIDDEN.sub(_hidden, _DIGEST.sub(_hidden, text))
    return _LATER_DIGITS.sub(lambda match: "0" * len(match[0]), text).replace("\n", "¶").replace("\t", "|")


def _spaced(aligned: str) -> str:
    """A word after a quote, bracket, line break or slash is cut into the same pieces as one after a space."""
    spaced = _WORD_OPENER.sub(lambda match: match[0] + " ", aligned.replace(_FILLER, ""))
    return spaced if spaced.isascii() else _HIDDEN_GAP.sub(" ", spaced)


class Tokenizer:
    def __init__(self, model: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor(model_proto=model)
        self.size: int = self._pieces.get_piece_size()

    def ids(self, text: str) -> list[int]:
        ids: list[int] = self._pieces.encode(_spaced(_aligned(text)))
        return ids

    def context_ids(self, context: str) -> tuple[int, ...]:
        return START, *self.ids(context)[-MOST_CONTEXT_TOKENS:], SEPARATOR

    def is_in_word(self, token: int) -> bool:
        return any(map(str.isalnum, self._pieces.id_to_piece(token)))

    def has_letter(self, token: int) -> bool:
        return any(map(str.isalpha, self._pieces.id_to_piece(token)))

    def offsets(self, texts: Sequence[str]) -> NDArray[np.intp]:
        """Each token's start and end in the texts, joined. The pieces hold every visible character, so count those."""
        aligned = list(map(_aligned, texts))
        characters = np.frombuffer(BETWEEN_TEXTS.join(aligned).encode("utf-32-le"), np.uint32)
        visible = np.flatnonzero(characters > ord(" "))
        pieces = (piece for text in aligned for piece in self._pieces.encode(_spaced(text), out_type=str))
        lengths = np.array([len(piece) - piece.count("▁") for piece in pieces], np.intp)
        ends = lengths.cumsum()
        # A piece that is only a space goes with the character after it.
        return np.stack([visible[ends - lengths], visible[np.maximum(ends - 1, ends - lengths)] + 1], axis=1)
