"""Writes a model folder. The graphs are put together from onnxruntime's own fused int8 operators."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from toolveil.detect.tagger.decode import LABELS
from toolveil.detect.tagger.tokenizer import PAD
from training.network import EARLY_LAYERS, HEADS, Encoder, Screen

_IDS = helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "tokens"])
_FUSED = "com.microsoft"
# Seven bits: with eight, products overflow on processors without VNNI, and results would depend on the machine.
_LARGEST_WEIGHT = 63


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | Tensor | np.ndarray, domain: str = "", **attributes: object) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = value.detach().numpy() if isinstance(value, Tensor) else value
                self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        self._nodes.append(helper.make_node(kind, names, [f"n{len(self._nodes)}"], domain=domain, **attributes))
        return self._nodes[-1].output[0]

    def look_up(self, table: Tensor) -> str:
        rows, scales = _quantized(table, 127)
        found = self.op("Cast", self.op("Gather", rows, "ids"), to=TensorProto.FLOAT)
        return self.op("Mul", found, self.op("Gather", scales[:, None], "ids"))

    def linear(self, value: str, layer: nn.Linear) -> str:
        return self.op("Add", self.op("MatMul", value, layer.weight.T.contiguous()), layer.bias)

    def int8_linear(self, value: str, layer: nn.Linear) -> str:
        rows, scales = _quantized(layer.weight, _LARGEST_WEIGHT)
        return self.op("DynamicQuantizeMatMul", value, rows.T.contiguous(), scales, "", layer.bias, domain=_FUSED)

    def add_and_norm(self, value: str, other: str, norm: nn.LayerNorm) -> str:
        return self.op("SkipLayerNormalization", value, other, norm.weight, norm.bias, domain=_FUSED, epsilon=norm.eps)

    def save(self, source: onnx.ValueInfoProto, outputs: list[str], path: Path) -> None:
        results = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
        graph = helper.make_graph(self._nodes, path.stem, [source], results, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=9), path)


def _quantized(rows: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=1).clamp(min=1e-8) / largest
    return (rows / scales[:, None]).round().to(torch.int8), scales


def _export_encoder(encoder: Encoder, folder: Path) -> None:
    graph = Graph()
    length = graph.op("Shape", "ids", start=1)
    positions = graph.op("Slice", encoder.positions[None], np.array([0]), length, np.array([1]))
    hidden = graph.add_and_norm(graph.look_up(encoder.words), positions, encoder.norm)
    outputs = _add_layers(graph, hidden, encoder.layers[:EARLY_LAYERS], encoder.early_head)
    graph.save(_IDS, outputs, folder / "early.onnx")

    graph = Graph()
    hidden_states = helper.make_tensor_value_info("hidden", TensorProto.FLOAT, [1, "tokens", encoder.head.in_features])
    outputs = _add_layers(graph, "hidden", encoder.layers[EARLY_LAYERS:], encoder.head)
    graph.save(hidden_states, outputs[:1], folder / "late.onnx")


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
    graph = Graph()
    is_text = graph.op("Cast", graph.op("Not", graph.op("Equal", "ids", np.array(PAD))), to=TensorProto.FLOAT)
    hidden = graph.op(
        "Transpose", graph.linear(graph.look_up(screen.shrink(screen.words)), screen.widen), perm=[0, 2, 1]
    )
    hidden = graph.op("Mul", hidden, is_text)
    for step, reach in zip(screen.steps, screen.DILATIONS, strict=True):
        kernel = step.weight.unflatten(1, (3, -1)).transpose(1, 2).contiguous()
        convolved = graph.op("Conv", hidden, kernel, step.bias, dilations=[reach], pads=[reach, reach])
        hidden = graph.op("Add", hidden, graph.op("Mul", graph.op("Relu", convolved), is_text))
    logits = graph.op("Add", graph.op("MatMul", screen.head.weight, hidden), screen.head.bias)
    graph.save(_IDS, [graph.op("Sigmoid", logits)], path)


@torch.no_grad()
def export(encoder: Encoder, screen: Screen, tokenizer: bytes, thresholds: dict[str, float], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _export_encoder(encoder.cpu().eval(), folder)
    _export_screen(screen.cpu().eval(), folder / "screen.onnx")
    (folder / "tokenizer.model").write_bytes(tokenizer)
    names = ("early.onnx", "late.onnx", "screen.onnx", "tokenizer.model")
    digests = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    settings = {"labels": LABELS, **thresholds, "sha256": digests}
    (folder / "tagger.json").write_text(json.dumps(settings, indent=1) + "\n")
