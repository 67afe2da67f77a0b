"""A model folder, loaded: the tokenizer, the screen and the encoder."""

import hashlib
import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolveil.detect.tagger.decode import LABELS, Probabilities
from toolveil.detect.tagger.tokenizer import SEPARATOR, Tokenizer
from toolveil.errors import ConfigError

BUILT_IN_FOLDER = Path(__file__).with_name("weights")


def _session(path: Path) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; without it, onnxruntime reports home
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Calls are short and come from many threads, so a pool inside each would only get in the way.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class Model:
    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "tagger.json").read_bytes())
        if tuple(settings["labels"]) != LABELS:
            raise ValueError("its labels are not toolveil's categories")
        for name, digest in settings["sha256"].items():
            with (folder / name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                    raise ValueError(f"{name} is not the file that tagger.json describes")
        self.version = hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]
        self.threshold: float = settings["threshold"]
        self.screen_threshold: float = settings["screen_threshold"]
        self.early_doubt: float = settings["early_doubt"]
        self.tokenizer = Tokenizer((folder / "tokenizer.model").read_bytes())
        self._screen = _session(folder / "screen.onnx")
        self._early = _session(folder / "early.onnx")
        self._late = _session(folder / "late.onnx")

    def screen(self, ids: Sequence[int]) -> NDArray[np.float32]:
        """For each token, roughly how likely it is to be personal."""
        scores: NDArray[np.float32] = self._screen.run(None, {"ids": np.array([ids], np.int64)})[0]
        return scores.ravel()

    def encode(self, ids: Sequence[int], early_doubt: float) -> Probabilities:
        """For each token, the probability of each label.

        The first layers answer alone if, for every token of the text, they are wrong with less than `early_doubt`.
        """
        early, hidden = self._early.run(None, {"ids": np.array([ids], np.int64)})
        probabilities: Probabilities = early[0]
        harmless = probabilities[ids.index(SEPARATOR) + 1 :, 0]
        if np.minimum(harmless, 1 - harmless).max() >= early_doubt:
            probabilities = self._late.run(None, {"hidden": hidden})[0][0]
        return probabilities


@cache
def load_model(folder: Path) -> Model:
    """Gateways in one process share a model."""
    try:
        return Model(folder)
    except Exception as error:  # the tokenizer and the runtime raise plain Exception
        problem = f"tagger.json has no {error}" if isinstance(error, KeyError) else str(error)
        raise ConfigError(f"cannot load the tagger from {folder}: {problem}") from None
