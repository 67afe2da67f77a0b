"""Three readers, each dearer than the last: the screen, the encoder's early layers, and its late ones.

Each reads only around the tokens that the one before was in doubt about.
"""

from collections.abc import Sequence
from itertools import accumulate, compress

import numpy as np
from numpy.typing import NDArray

from toolveil.detect.tagger.decode import Probabilities
from toolveil.detect.tagger.model import Doubt, Ids, Model
from toolveil.detect.tagger.windows import stretches, windows

# How many tokens on each side of a doubt get the next reader's answer.
_ENCODER_REACH = 4
_LATE_REACH = 8
_WINDOWS_REMEMBERED = 2000


class Cascade:
    """Serves one call, since it remembers windows. `short_cuts` goes from 0 (every reader reads everything) to 1."""

    def __init__(self, model: Model, short_cuts: float) -> None:
        self._model = model
        self._short_cuts = short_cuts
        self._remembered: dict[tuple[Ids, Ids, bytes], Probabilities] = {}

    def read(self, contexts: Sequence[Ids], texts: Sequence[Ids]) -> Probabilities:
        """For each token of the texts, the probability of each label."""
        probabilities = self._model.screen(contexts, texts)
        is_doubt = self._doubts(probabilities, self._model.screen_doubt)
        if not is_doubt.any():
            return probabilities
        starts = [0, *accumulate(map(len, texts))]
        for number in np.flatnonzero(np.logical_or.reduceat(is_doubt, starts[:-1])).tolist():
            part = slice(starts[number], starts[number + 1])
            self._correct(probabilities[part], contexts[number], texts[number], is_doubt[part])
        return probabilities

    def _correct(self, probabilities: Probabilities, context: Ids, text: Ids, is_doubt: NDArray[np.bool_]) -> None:
        # Spans are made of words, so the answer for punctuation does not matter.
        is_doubt[is_doubt] = list(map(self._model.tokenizer.is_in_word, compress(text, is_doubt.tolist())))
        is_wanted = _near(is_doubt, _ENCODER_REACH)
        for stretch in stretches(np.flatnonzero(is_doubt).tolist(), len(text)):
            for start, end, keep_start, keep_end in windows(*stretch):
                wanted = is_wanted[start:end].copy()
                wanted[: keep_start - start] = wanted[keep_end - start :] = False
                key = context, text[start:end], wanted.tobytes()
                if (answer := self._remembered.get(key)) is None:
                    answer = self._encode(context, text[start:end], wanted)
                    if len(self._remembered) < _WINDOWS_REMEMBERED:
                        self._remembered[key] = answer
                probabilities[start:end][wanted] = answer

    def _encode(self, context: Ids, window: Ids, is_wanted: NDArray[np.bool_]) -> Probabilities:
        probabilities, hidden = self._model.early(context + window)
        probabilities = probabilities[len(context) :]
        is_doubt = is_wanted & self._doubts(probabilities, self._model.early_doubt)
        if is_doubt.any():
            is_read = _near(is_doubt, _LATE_REACH if self._short_cuts else len(window))
            kept = np.concatenate([hidden[: len(context)], hidden[len(context) :][is_read]])
            probabilities[is_read] = self._model.late(kept)[len(context) :]
        return probabilities[is_wanted]

    def _doubts(self, probabilities: Probabilities, doubt: Doubt) -> NDArray[np.bool_]:
        """The tokens that are neither surely harmless nor surely of one category."""
        least, most = doubt[0] * self._short_cuts, 1 - (1 - doubt[1]) * self._short_cuts
        is_doubt: NDArray[np.bool_] = (1 - probabilities[:, 0] >= least) & (probabilities[:, 1:].max(axis=1) <= most)
        return is_doubt


def _near(marked: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    return np.convolve(marked, np.ones(2 * reach + 1))[reach:-reach] > 0
