"""The two networks: a BERT-style encoder, and the convolutional screen."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolveil.detect.tagger.decode import LABELS
from toolveil.detect.tagger.tokenizer import MOST_CONTEXT_TOKENS, PAD, SEPARATOR

LAYERS = 12
# Text that is plain after this many layers is spared the rest.
EARLY_LAYERS = 4
HEADS = 12
POSITIONS = 192
DROPOUT = 0.1
# No input to a product of the screen's is larger. So its int8 scales are fixed, and no text affects another's answer.
BOUND = 6.0


class Reading(NamedTuple):
    logits: Tensor
    early_logits: Tensor
    hidden: Tensor
    # The tokens that the late layers saw.
    read: Tensor


class Dropout(nn.Module):
    """Takes a byte of chance for each number. nn.Dropout draws eight, which on a CPU is a tenth of a step."""

    def __init__(self, rate: float = DROPOUT) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training:
            return hidden
        chance = torch.empty(hidden.numel() // 8, dtype=torch.int64, device=hidden.device).random_(-(2**63), None)
        return hidden * (chance.view(torch.uint8).view(hidden.shape) >= 256 * self.rate) / (1 - self.rate)


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mix_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.down_norm = nn.LayerNorm(width)
        self.drop = Dropout()

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.qkv(hidden).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        # On a CPU, and on rows this short, torch's fused attention is four times slower.
        weights = (query @ key.mT * query.shape[-1] ** -0.5).masked_fill(~mask, -1e4).softmax(-1)
        attended = (weights @ value).transpose(1, 2).flatten(2)
        hidden = self.mix_norm(hidden + self.drop(self.mix(attended)))
        return self.down_norm(hidden + self.drop(self.down(functional.gelu(self.up(hidden)))))


class Encoder(nn.Module):
    """Word vectors stay frozen, so that pieces which training never saw keep their place among those that it did."""

    def __init__(self, base: dict[str, Tensor]) -> None:
        super().__init__()
        self.register_buffer("words", base["words"].float(), persistent=False)
        width = base["words"].shape[1]
        self.positions = nn.Parameter(torch.zeros(POSITIONS, width))
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(LAYERS))
        self.load_state_dict({name: base[name] for name in self.state_dict()})
        self.drop = Dropout()
        self.early_head = nn.Linear(width, len(LABELS))
        self.head = nn.Linear(width, len(LABELS))

    def forward(self, ids: Tensor, *, skims: bool = False) -> Reading:
        """With `skims`, the late layers often see only what is near a doubt, as they do in the product."""
        hidden = self.drop(self.norm(self.words[ids] + self.positions[: ids.shape[1]]))
        read = ids != PAD
        for layer in self.layers[:EARLY_LAYERS]:
            hidden = layer(hidden, read[:, None, None, :])
        early = self.early_head(hidden)
        if skims:
            read = read & (_near_doubts(early.detach()) | ~is_text(ids))
        for layer in self.layers[EARLY_LAYERS:]:
            hidden = layer(hidden, read[:, None, None, :])
        return Reading(self.head(hidden), early, hidden, read)


def is_text(ids: Tensor) -> Tensor:
    """A row is a context, which ends in the separator, then a text, then padding."""
    is_separator = ids == SEPARATOR
    return (is_separator.cumsum(1) > 0) & ~is_separator & (ids != PAD)


def _near_doubts(early: Tensor) -> Tensor:
    """The early layers are seldom in doubt about their own training text, so finds and chance stand in for doubt."""
    rows, length, _ = early.shape
    chance = torch.rand(rows, length, device=early.device)
    is_doubt = ((early.softmax(-1)[..., 0] < 0.98) & (chance < 0.7)) | (chance < 0.03)
    reach = torch.randint(2, 12, (rows, 1, 1), device=early.device)
    places = torch.arange(length, device=early.device)
    is_near = ((places[:, None] - places).abs() <= reach) & is_doubt[:, None, :]
    return is_near.any(-1) | (reach[:, 0] > 6)


class Block(nn.Module):
    """A convolution of three taps, written as a product: real ones are slow in int8, and on a GPU with new shapes."""

    def __init__(self, width: int, inner: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.up = nn.Linear(3 * width, inner)
        self.down = nn.Linear(inner, width)
        self.drop = Dropout(DROPOUT / 2)

    def forward(self, hidden: Tensor, is_text: Tensor) -> Tensor:
        plain = _bounded_norm(hidden) * is_text[..., None]
        wide = functional.pad(plain, (0, 0, self.reach, self.reach))
        taps = torch.cat([wide[:, : -2 * self.reach], plain, wide[:, 2 * self.reach :]], dim=-1)
        return hidden + self.drop(self.down(_bounded_relu(self.up(taps))))


class Screen(nn.Module):
    """A tagger that sees 18 tokens each way, and a summary of the context.

    Its word vectors are a function of the encoders' and of each piece's spelling, and become a table on export.
    """

    TABLE_WIDTH = 56
    WIDTH = 128
    INNER = 192
    REACHES = (1, 2, 4, 8, 2, 1)
    # The end of a context is the field's own key, which counts word by word.
    KEY_TOKENS = 6

    def __init__(self, tables: list[Tensor], pieces: list[str]) -> None:
        super().__init__()
        words = _all_that_is_known(tables, pieces)
        self.register_buffer("words", words, persistent=False)
        # The table of the model that this one is trained on from.
        self.register_buffer("prior", torch.zeros(len(pieces), self.TABLE_WIDTH), persistent=False)
        self.shrink = nn.Sequential(
            Dropout(), nn.Linear(words.shape[1], 1536), nn.GELU(), nn.Linear(1536, self.TABLE_WIDTH)
        )
        self.widen = nn.Linear(self.TABLE_WIDTH, self.WIDTH)
        self.topics = nn.Linear(self.TABLE_WIDTH, self.WIDTH)
        self.context_up = nn.Linear(self.WIDTH + self.KEY_TOKENS * self.TABLE_WIDTH, self.INNER)
        self.context_down = nn.Linear(self.INNER, self.WIDTH)
        self.blocks = nn.ModuleList(Block(self.WIDTH, self.INNER, reach) for reach in self.REACHES)
        self.head = nn.Linear(self.WIDTH, len(LABELS))

    def vectors(self, ids: Tensor) -> Tensor:
        distinct, places = ids.unique(return_inverse=True)
        vectors = BOUND * torch.tanh((self.prior[distinct] + self.shrink(self.words[distinct])) / BOUND)
        return functional.embedding(places, vectors)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and the last hidden states."""
        # The context's own tokens, padded on the left.
        places = (ids == SEPARATOR).int().argmax(1, keepdim=True)
        places = places - torch.arange(MOST_CONTEXT_TOKENS, 0, -1, device=ids.device)
        context = self.vectors(ids.gather(1, places.clamp(min=0)).masked_fill(places < 1, PAD))
        topics = self.topics(context).amax(1).clamp(-BOUND, BOUND)
        summary = self.context_up(torch.cat([topics, context[:, -self.KEY_TOKENS :].flatten(1)], dim=-1))
        hidden = (self.widen(self.vectors(ids)) + self.context_down(_bounded_relu(summary))[:, None]).float()
        text = is_text(ids)
        for block in self.blocks:
            hidden = block(hidden, text)
        hidden = _bounded_norm(hidden)
        return self.head(hidden), hidden


def _all_that_is_known(tables: list[Tensor], pieces: list[str]) -> Tensor:
    spelling = [
        (piece != word, word.istitle(), word.isupper(), word.islower(), word.isdigit(), word.isascii(), len(word) / 8)
        for piece in pieces
        for word in [piece.removeprefix("▁")]
    ]
    vectors = [(words - words.mean(0)) / words.std() for words in tables]
    return torch.cat([*vectors, 4 * functional.pad(torch.tensor(spelling), (0, 1))], dim=-1)


def _bounded_norm(hidden: Tensor) -> Tensor:
    return functional.layer_norm(hidden, hidden.shape[-1:]).clamp(-BOUND, BOUND)


def _bounded_relu(hidden: Tensor) -> Tensor:
    return functional.hardtanh(hidden, 0, BOUND)
