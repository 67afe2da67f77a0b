"""The two networks: a BERT-style encoder, and the convolutional screen."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolveil.detect.tagger.decode import LABELS
from toolveil.detect.tagger.tokenizer import PAD

LAYERS = 12
# Text that is plain after this many layers is spared the rest.
EARLY_LAYERS = 4
HEADS = 12
POSITIONS = 192
DROPOUT = 0.1


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mix_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.down_norm = nn.LayerNorm(width)
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.qkv(hidden).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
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
        self.drop = nn.Dropout(DROPOUT)
        self.early_head = nn.Linear(width, len(LABELS))
        self.head = nn.Linear(width, len(LABELS))

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, the logits after the first few layers, and the last hidden states."""
        hidden = self.drop(self.norm(self.words[ids] + self.positions[: ids.shape[1]]))
        mask = (ids != PAD)[:, None, None, :]
        for layer in self.layers[:EARLY_LAYERS]:
            hidden = layer(hidden, mask)
        early = self.early_head(hidden)
        for layer in self.layers[EARLY_LAYERS:]:
            hidden = layer(hidden, mask)
        return self.head(hidden), early, hidden


class Screen(nn.Module):
    """Sees 15 tokens each way. Its word vectors are a function of the encoder's, and become a table on export."""

    TABLE_WIDTH = 48
    WIDTH = 96
    DILATIONS = (1, 2, 4, 8)

    def __init__(self, words: Tensor) -> None:
        super().__init__()
        self.register_buffer("words", words.float(), persistent=False)
        width = words.shape[1]
        self.shrink = nn.Sequential(
            nn.LayerNorm(width),
            nn.Dropout(DROPOUT),
            nn.Linear(width, 1024),
            nn.GELU(),
            nn.Linear(1024, self.TABLE_WIDTH),
        )
        self.widen = nn.Linear(self.TABLE_WIDTH, self.WIDTH)
        # Each is a convolution of three taps, written as a product: on a GPU, new shapes make real ones slow.
        self.steps = nn.ModuleList(nn.Linear(3 * self.WIDTH, self.WIDTH) for _ in self.DILATIONS)
        self.head = nn.Linear(self.WIDTH, 1)

    def forward(self, ids: Tensor) -> Tensor:
        is_text = (ids != PAD)[..., None]
        hidden = self.widen(self.shrink(self.words[ids])) * is_text
        for step, reach in zip(self.steps, self.DILATIONS, strict=True):
            wide = functional.pad(hidden, (0, 0, reach, reach))
            taps = torch.cat([wide[:, : -2 * reach], hidden, wide[:, 2 * reach :]], dim=-1)
            hidden = hidden + functional.relu(step(taps)) * is_text
        return self.head(hidden)[..., 0]
