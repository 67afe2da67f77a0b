"""The pretrained encoders, downloaded, cut to our vocabulary and kept in the work folder."""

import json
import os
from collections.abc import Container, Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from training import corpus
from training.network import LAYERS, POSITIONS
from training.stream import SHARES
from training.vocabulary import choose_pieces, tokenizer_model

# Both use the same word pieces.
SOURCES = {
    "student": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "teacher": "FacebookAI/xlm-roberta-base",
}
_LAYER_PARTS = {
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "down_norm": "output.LayerNorm",
}


def _download(role: str, name: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(SOURCES[role], name))


def _renamed(role: str, kept: list[int]) -> dict[str, torch.Tensor]:
    source = {name.removeprefix("roberta."): w for name, w in load_file(_download(role, "model.safetensors")).items()}
    first = 2 if role == "teacher" else 0  # RoBERTa's positions start at 2
    positions = source["embeddings.position_embeddings.weight"][first : first + POSITIONS]
    weights = {
        "words": source["embeddings.word_embeddings.weight"][kept],
        "positions": positions + source["embeddings.token_type_embeddings.weight"][0],
    }
    for kind in ("weight", "bias"):
        weights[f"norm.{kind}"] = source[f"embeddings.LayerNorm.{kind}"]
        for layer in range(LAYERS):
            prefix = f"encoder.layer.{layer}"
            attention = [source[f"{prefix}.attention.self.{part}.{kind}"] for part in ("query", "key", "value")]
            weights[f"layers.{layer}.qkv.{kind}"] = torch.cat(attention)
            for ours, theirs in _LAYER_PARTS.items():
                weights[f"layers.{layer}.{ours}.{kind}"] = source[f"{prefix}.{theirs}.{kind}"]
    return weights


def prepare(data: Path, work: Path, roles: Iterable[str] = SOURCES, kept_pieces: Container[str] = ()) -> bytes:
    """Returns the tokenizer's model."""
    if not (work / "tokenizer.model").exists():
        work.mkdir(parents=True, exist_ok=True)
        calls = [*corpus.own_calls("text"), *corpus.public_calls(data, held_out=False)]
        examples = [example for call in calls for example in corpus.examples_of(call)]
        examples += corpus.own_sentences()
        examples += [example for name in SHARES if "." in name for example in corpus.public_texts(data, name)]
        pieces = json.loads(_download("teacher", "tokenizer.json").read_bytes())["model"]["vocab"]
        kept = choose_pieces(pieces, {example.text for example in examples}, kept_pieces)
        for role in roles:
            save_file(_renamed(role, kept), work / f"{role}-base.safetensors")
        (work / "tokenizer.model").write_bytes(tokenizer_model([pieces[index] for index in kept]))
    return (work / "tokenizer.model").read_bytes()


def load_base(work: Path, role: str) -> dict[str, torch.Tensor]:
    return load_file(work / f"{role}-base.safetensors")
