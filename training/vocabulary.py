"""The encoder's 250,000 word pieces, cut down to those that our languages need."""

import re
from collections.abc import Container, Iterable

from sentencepiece.sentencepiece_model_pb2 import ModelProto

from toolveil.detect.tagger.tokenizer import Tokenizer

SIZE = 92_000
_UNKNOWN = 3
_OUR_SCRIPTS = re.compile(r"[▁\x21-\u017f\u0400-\u045f\u0600-\u0670\u0900-\u097f\u3000-\u30ff\u4e00-\u9fff]+")
# A piece that joins an honorific to the syllable before it could not tell where a name ends.
_KOREAN = re.compile(r"▁?[\uac00-\ud7af]+(?<![\uac00-\ud7af][님씨])")

# Each piece with its log probability.
Pieces = list[tuple[str, float]]


def tokenizer_model(pieces: Pieces) -> bytes:
    """A SentencePiece model that changes no character, since `Tokenizer.offsets` counts them."""
    model = ModelProto()
    model.normalizer_spec.name = "identity"
    model.trainer_spec.unk_id = _UNKNOWN
    kinds = ModelProto.SentencePiece
    for index, (piece, score) in enumerate(pieces):
        kind = kinds.CONTROL if index < _UNKNOWN else kinds.UNKNOWN if index == _UNKNOWN else kinds.NORMAL
        model.pieces.add(piece=piece, score=score, type=kind)
    return model.SerializeToString()


def choose_pieces(pieces: Pieces, texts: Iterable[str], kept: Container[str]) -> list[int]:
    """The `kept` pieces; then every single character, Korean, and what the texts use; then the commonest others."""
    tokenizer = Tokenizer(tokenizer_model(pieces))
    used = {id_ for text in texts for id_ in tokenizer.ids(text)}

    def rank(index: int) -> tuple[bool, bool, bool, float]:
        piece, score = pieces[index]
        is_wanted = bool(_KOREAN.fullmatch(piece)) if "\uac00" <= piece[-1] <= "\ud7af" else index in used
        is_needed = index <= _UNKNOWN or len(piece) == 1 or is_wanted
        return piece in kept, is_needed, is_needed or bool(_OUR_SCRIPTS.fullmatch(piece)), score

    return sorted(sorted(range(len(pieces)), key=rank, reverse=True)[:SIZE])


def pieces_of(model: bytes) -> list[str]:
    return [entry.piece for entry in ModelProto.FromString(model).pieces]


def whole_words(model: bytes) -> set[str]:
    """Pieces that are long and in lower case are nearly all ordinary words of some language."""
    words = (piece[1:] for piece in pieces_of(model) if piece[0] == "▁")
    return {word for word in words if len(word) > 4 and word.isalpha() and word.islower()}
