"""Writes a model folder. The graphs are put together from onnxruntime's own fused int8 operators."""

import hashlib
import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, external_data_helper, helper, numpy_helper
from torch import Tensor, nn

from toolveil.detect.tagger.decode import LABELS
from toolveil.detect.tagger.tokenizer import MOST_CONTEXT_TOKENS
from training.network import BOUND, EARLY_LAYERS, HEADS, Encoder, Screen

# Chosen on the validation split; `python -m training.validate` shows their effect.
THRESHOLDS = {"threshold": 0.35, "screen_doubt": (0.012, 0.995), "early_doubt": (0.03, 0.98)}
_FUSED = "com.microsoft"
# Seven bits: with eight, products overflow on processors without VNNI, and results would depend on the machine.
_LARGEST_WEIGHT = 63
# The step and the zero of a byte that holds -BOUND to BOUND, and of one that holds 0 to BOUND.
_SIGNED = np.array(BOUND / 127, np.float32), np.array(128, np.uint8)
_POSITIVE = np.array(BOUND / 255, np.float32), np.array(0, np.uint8)
_WORDS_FILE = "words.bin"

Scale = tuple[np.ndarray, np.ndarray]


class Graph:
    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, *shape: str | int, kind: int = TensorProto.INT64) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def op(self, kind: str, *inputs: str | Tensor | np.ndarray, domain: str = "", **attributes: object) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = value.detach().numpy() if isinstance(value, Tensor) else value
                self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        self._nodes.append(helper.make_node(kind, names, [f"n{len(self._nodes)}"], domain=domain, **attributes))
        return self._nodes[-1].output[0]

    def look_up(self, table: Tensor, ids: str) -> str:
        rows, scales = _quantized(table, 127)
        found = self.op("Gather", rows, ids)
        # In a file of its own the table is mapped, not read: only the rows in use take memory.
        external_data_helper.set_external_data(self._constants[-1], _WORDS_FILE)
        return self.op("Mul", self.op("Cast", found, to=TensorProto.FLOAT), self.op("Gather", scales[:, None], ids))

    def linear(self, value: str, layer: nn.Linear) -> str:
        return self.op("Add", self.op("MatMul", value, layer.weight.T.contiguous()), layer.bias)

    def int8_linear(self, value: str, layer: nn.Linear) -> str:
        rows, scales = _quantized(layer.weight, _LARGEST_WEIGHT)
        return self.op("DynamicQuantizeMatMul", value, rows.T.contiguous(), scales, "", layer.bias, domain=_FUSED)

    def bytes_linear(self, value: str, scale: Scale, layer: nn.Linear) -> str:
        """For an input that is in bytes already."""
        (rows, scales), (step, zero) = _quantized(layer.weight, _LARGEST_WEIGHT), scale
        inputs = (value, rows.T.contiguous(), step, scales, zero, "", layer.bias)
        return self.op("MatMulIntegerToFloat", *inputs, domain=_FUSED)

    def relu_linear(self, value: str, layer: nn.Linear) -> str:
        """Rounding to a byte cuts off at 0 and at BOUND, so it is the activation too."""
        return self.bytes_linear(self.op("QuantizeLinear", value, *_POSITIVE), _POSITIVE, layer)

    def add_and_norm(self, value: str, other: str, norm: nn.LayerNorm) -> str:
        return self.op("LayerNormalization", self.op("Add", value, other), norm.weight, norm.bias, epsilon=norm.eps)

    def save(self, outputs: list[str], path: Path) -> None:
        results = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=9), path)


def _quantized(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=1).clamp(min=1e-8) / largest
    return (rows / scales[:, None]).round().to(torch.int8), scales


def _export_encoder(encoder: Encoder, folder: Path) -> None:
    graph = Graph()
    ids = graph.input("ids", 1, "tokens")
    length = graph.op("Shape", ids, start=1)
    positions = graph.op("Slice", encoder.positions[None], np.array([0]), length, np.array([1]))
    hidden = graph.add_and_norm(graph.look_up(encoder.words, ids), positions, encoder.norm)
    outputs = _add_layers(graph, hidden, encoder.layers[:EARLY_LAYERS], encoder.early_head)
    graph.save(outputs, folder / "early.onnx")

    graph = Graph()
    hidden = graph.input("hidden", 1, "tokens", encoder.head.in_features, kind=TensorProto.FLOAT)
    outputs = _add_layers(graph, hidden, encoder.layers[EARLY_LAYERS:], encoder.head)
    graph.save(outputs[:1], folder / "late.onnx")


def _add_layers(graph: Graph, hidden: str, layers: nn.ModuleList, head: nn.Linear) -> list[str]:
    """Returns the names of the probabilities and of the hidden states."""
    for layer in layers:
        width = layer.mix.in_features
        packed = graph.int8_linear(hidden, layer.qkv)
        thirds = [
            graph.op("Slice", packed, np.array([n * width]), np.array([(n + 1) * width]), np.array([2]))
            for n in range(3)
        ]
        attended = graph.op("MultiHeadAttention", *thirds, domain=_FUSED, num_heads=HEADS)
        hidden = graph.add_and_norm(graph.int8_linear(attended, layer.mix), hidden, layer.mix_norm)
        widened = graph.op("Gelu", graph.int8_linear(hidden, layer.up), domain=_FUSED)
        hidden = graph.add_and_norm(graph.int8_linear(widened, layer.down), hidden, layer.down_norm)
    return [graph.op("Softmax", graph.linear(hidden, head), axis=-1), hidden]


def _export_screen(screen: Screen, path: Path) -> None:
    """Many texts go in as one row of tokens, with the number of each token's text."""
    graph = Graph()
    ids, texts = graph.input("ids", "tokens"), graph.input("text_of_token", "tokens")
    contexts = graph.input("contexts", "contexts", MOST_CONTEXT_TOKENS)
    context_of_token = graph.op("Gather", graph.input("context_of_text", "texts"), texts)
    step, zero = _SIGNED
    table = (screen.vectors(torch.arange(len(screen.words))) / step.item() + zero.item()).round().to(torch.uint8)
    table = graph.op("Identity", table)
    flat = np.array([0, -1])

    def normed(hidden: str) -> str:
        return graph.op("QuantizeLinear", graph.op("LayerNormalization", hidden, torch.ones(screen.WIDTH)), *_SIGNED)

    context = graph.op("Gather", table, contexts)
    topics = graph.op("ReduceMax", graph.bytes_linear(context, _SIGNED, screen.topics), axes=[1], keepdims=0)
    key = graph.op("Reshape", graph.op("Gather", context, np.arange(-screen.KEY_TOKENS, 0), axis=1), flat)
    summary = graph.op("Concat", graph.op("QuantizeLinear", topics, *_SIGNED), key, axis=1)
    summary = graph.relu_linear(graph.bytes_linear(summary, _SIGNED, screen.context_up), screen.context_down)
    words = graph.bytes_linear(graph.op("Gather", table, ids), _SIGNED, screen.widen)
    hidden = graph.op("Add", words, graph.op("Gather", summary, context_of_token))

    # A tap that would fall outside its token's text points at a last row of zeros instead.
    count = graph.op("Size", ids)
    places = graph.op("Unsqueeze", graph.op("Range", np.array(0), count, np.array(1)), np.array([1]))
    taps = graph.op("Add", places, np.array([[[-reach, 0, reach]] for reach in screen.REACHES]))
    margin = max(screen.REACHES)
    padded_texts = graph.op("Pad", texts, np.array([0, margin]), np.array(-1))
    is_inside = graph.op("Equal", graph.op("Gather", padded_texts, taps), graph.op("Unsqueeze", texts, np.array([1])))
    taps = graph.op("Where", is_inside, taps, np.array(-1))
    for number, block in enumerate(screen.blocks):
        rows = graph.op("Concat", normed(hidden), np.full((1, screen.WIDTH), zero), axis=0)
        joined = graph.op("Reshape", graph.op("Gather", rows, graph.op("Gather", taps, np.array(number))), flat)
        hidden = graph.op("Add", hidden, graph.relu_linear(graph.bytes_linear(joined, _SIGNED, block.up), block.down))
    graph.save([graph.op("Softmax", graph.bytes_linear(normed(hidden), _SIGNED, screen.head), axis=-1)], path)


@torch.no_grad()
def export(encoder: Encoder, screen: Screen, tokenizer: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _WORDS_FILE).unlink(missing_ok=True)  # onnx would append to it
    _export_encoder(deepcopy(encoder).cpu().eval(), folder)
    _export_screen(deepcopy(screen).cpu().eval(), folder / "screen.onnx")
    (folder / "tokenizer.model").write_bytes(tokenizer)
    names = (_WORDS_FILE, "early.onnx", "late.onnx", "screen.onnx", "tokenizer.model")
    digests = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    settings = {"labels": LABELS, **THRESHOLDS, "sha256": digests}
    (folder / "tagger.json").write_text(json.dumps(settings, indent=1) + "\n")
