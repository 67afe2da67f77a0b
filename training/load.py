"""A model folder as networks that can be trained on: the inverse of export.py."""

from collections.abc import Iterator
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from training.network import BOUND, EARLY_LAYERS, Encoder, Screen
from training.vocabulary import pieces_of

# A piece that the screen has never met starts as the mean of this many that are like it.
_NEIGHBOURS = 8


class _Stored:
    """A graph's constants, node by node."""

    def __init__(self, path: Path) -> None:
        graph = onnx.load(path).graph
        constants = {entry.name: torch.from_numpy(numpy_helper.to_array(entry).copy()) for entry in graph.initializer}
        self._nodes = [(node.op_type, [constants.get(name) for name in node.input]) for node in graph.node]

    def first(self, kind: str, place: int) -> Tensor:
        return next(inputs[place] for found, inputs in self._nodes if found == kind)

    def _layers(self) -> Iterator[tuple[Tensor, Tensor]]:
        for number, (kind, inputs) in enumerate(self._nodes):
            if kind == "DynamicQuantizeMatMul":
                yield (inputs[1] * inputs[2]).T, inputs[4]
            elif kind == "MatMulIntegerToFloat":
                yield (inputs[1] * inputs[3]).T, inputs[6]
            elif kind == "MatMul":
                yield inputs[1].T, self._nodes[number + 1][1][1]
            elif kind == "LayerNormalization" and len(inputs) == 3:
                yield inputs[1], inputs[2]

    def fill(self, *modules: nn.Module) -> None:
        """The modules are in the order in which the graph uses them."""
        leaves = [part for module in modules for part in module.modules() if isinstance(part, nn.Linear | nn.LayerNorm)]
        for leaf, (weight, bias) in zip(leaves, self._layers(), strict=True):
            leaf.load_state_dict({"weight": weight, "bias": bias})


@torch.no_grad()
def load(folder: Path, base: dict[str, Tensor], pieces: list[str]) -> tuple[Encoder, Screen]:
    """`base` and `pieces` are of the new vocabulary, which may be larger than the folder's."""
    encoder, early = Encoder(base), _Stored(folder / "early.onnx")
    encoder.positions.copy_(early.first("Slice", 0)[0])
    early.fill(encoder.norm, encoder.layers[:EARLY_LAYERS], encoder.early_head)
    _Stored(folder / "late.onnx").fill(encoder.layers[EARLY_LAYERS:], encoder.head)

    screen, stored = Screen([encoder.words], pieces), _Stored(folder / "screen.onnx")
    stored.fill(screen.topics, screen.context_up, screen.context_down, screen.widen, screen.blocks, screen.head)
    table = (stored.first("Identity", 0).float() - 128) / 127
    old = {piece: row for row, piece in enumerate(pieces_of((folder / "tokenizer.model").read_bytes()))}
    is_old = torch.tensor([piece in old for piece in pieces])
    screen.prior[is_old] = BOUND * table[[old[piece] for piece in pieces if piece in old]].clamp(-0.997, 0.997).atanh()
    directions = nn.functional.normalize(screen.words, dim=1)
    old_directions, old_vectors = directions[is_old], screen.prior[is_old]
    for rows in torch.nonzero(~is_old).flatten().split(1000):
        screen.prior[rows] = old_vectors[(directions[rows] @ old_directions.T).topk(_NEIGHBOURS).indices].mean(1)
    for parameter in screen.shrink[-1].parameters():
        parameter.zero_()
    return encoder, screen
