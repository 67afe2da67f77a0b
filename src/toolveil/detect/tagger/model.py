"""A model folder, loaded: the tokenizer, the screen and the encoder."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolveil.detect.tagger.decode import LABELS, Probabilities
from toolveil.detect.tagger.tokenizer import MOST_CONTEXT_TOKENS, PAD, Tokenizer
from toolveil.errors import ConfigError

BUILT_IN_FOLDER = Path(__file__).with_name("weights")

Ids = tuple[int, ...]
Doubt = tuple[float, float]


def _session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; without it, onnxruntime reports home
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Calls are short and come from many threads, so a pool inside each would only get in the way.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # The graphs come fused. Higher levels would bring in SkipLayerNormalization, which is six times slower.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def _check_files(folder: Path, digests: dict[str, str]) -> None:
    for name, digest in digests.items():
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise ValueError(f"{name} is not the file that tagger.json describes")


class Model:
    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "tagger.json").read_bytes())
        if tuple(settings["labels"]) != LABELS:
            raise ValueError("its labels are not toolveil's categories")
        self.version = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]
        self.threshold: float = settings["threshold"]
        # A reader is in doubt about a token whose probability of being personal lies between these two.
        self.screen_doubt: Doubt = tuple(settings["screen_doubt"])
        self.early_doubt: Doubt = tuple(settings["early_doubt"])
        with ThreadPoolExecutor(1) as beside:  # none of this needs the GIL
            tokenizer = beside.submit(Tokenizer, (folder / "tokenizer.model").read_bytes())
            _check_files(folder, settings["sha256"])
            self._screen = _session(folder / "screen.onnx")
            self._early = _session(folder / "early.onnx")
            self._late = _session(folder / "late.onnx")
        self.tokenizer = tokenizer.result()

    def screen(self, contexts: Sequence[Ids], texts: Sequence[Sequence[int]]) -> Probabilities:
        """A quick answer for every token of the texts, each under its context."""
        numbers: dict[Ids, int] = {}
        inputs = {
            "ids": list(chain.from_iterable(texts)),
            "text_of_token": [number for number, text in enumerate(texts) for _ in text],
            "context_of_text": [numbers.setdefault(context, len(numbers)) for context in contexts],
            "contexts": [((PAD,) * MOST_CONTEXT_TOKENS + ids[1:-1])[-MOST_CONTEXT_TOKENS:] for ids in numbers],
        }
        arrays = {name: np.array(values, np.int64) for name, values in inputs.items()}
        probabilities: Probabilities = self._screen.run(None, arrays)[0]
        return probabilities

    def early(self, ids: Ids) -> tuple[Probabilities, NDArray[np.float32]]:
        """The answer of the encoder's first layers, and their hidden states."""
        probabilities, hidden = self._early.run(None, {"ids": np.array([ids], np.int64)})
        return probabilities[0], hidden[0]

    def late(self, hidden: NDArray[np.float32]) -> Probabilities:
        probabilities: Probabilities = self._late.run(None, {"hidden": hidden[None]})[0][0]
        return probabilities


@cache
def load_model(folder: Path) -> Model:
    """Gateways in one process share a model."""
    try:
        return Model(folder)
    except Exception as error:  # the tokenizer and the runtime raise plain Exception
        problem = f"tagger.json has no {error}" if isinstance(error, KeyError) else str(error)
        raise ConfigError(f"cannot load the tagger from {folder}: {problem}") from None
