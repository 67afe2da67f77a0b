"""Three readers, each dearer than the last: the screen, the encoder's early layers, and its late ones.

Each reads only around the tokens that the one before was in doubt about.
"""

from collections.abc import Sequence
from itertools import accumulate, compress

import numpy as np
from numpy.typing import NDArray

from toolveil.categories import PERSON_NAME
from toolveil.detect.tagger.decode import LABELS, Probabilities
from toolveil.detect.tagger.model import Ids, Model
from toolveil.detect.tagger.windows import BEFORE, WINDOW, stretches, windows

# How many tokens on each side of a doubt get the next reader's answer.
_ENCODER_REACH = 4
_LATE_REACH = 8
_WINDOWS_REMEMBERED = 2000
_NAME = LABELS.index(PERSON_NAME)
# In a long list of figures the screen has a slight doubt about every few, and the encoder has no word to go by.
_LEAST_AMONG_FIGURES = 0.3


class Cascade:
    """Serves one call, since it remembers windows. `short_cuts` goes from 0 (every reader reads everything) to 1."""

    def __init__(self, model: Model, short_cuts: float) -> None:
        self._model = model
        self._short_cuts = short_cuts
        self._remembered: dict[tuple[Ids, Ids, bytes], Probabilities] = {}

    def read(self, contexts: Sequence[Ids], texts: Sequence[Ids]) -> Probabilities:
        """For each token of the texts, the probability of each label."""
        probabilities = self._model.screen(contexts, texts)
        least, most = self._model.screen_doubt
        is_doubt = self._is_over(probabilities, least)
        if not is_doubt.any():
            return probabilities
        starts = [0, *accumulate(map(len, texts))]
        # The screen sees too little to convict, except a name that stands alone, as in each of a table's rows.
        is_settled = np.logical_and.reduceat(self._is_sure(probabilities[:, _NAME], most), starts[:-1])
        for number in np.flatnonzero(np.logical_or.reduceat(is_doubt, starts[:-1]) & ~is_settled).tolist():
            part = slice(starts[number], starts[number + 1])
            self._correct(probabilities[part], contexts[number], texts[number], is_doubt[part])
        return probabilities

    def _correct(self, probabilities: Probabilities, context: Ids, text: Ids, is_doubt: NDArray[np.bool_]) -> None:
        # Spans are made of words, so the answer for punctuation does not matter.
        is_doubt[is_doubt] = list(map(self._model.tokenizer.is_in_word, compress(text, is_doubt.tolist())))
        if len(text) > WINDOW and is_doubt.any():
            is_doubt &= self._is_by_a_word(text) | self._is_over(probabilities, _LEAST_AMONG_FIGURES)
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

    def _is_by_a_word(self, text: Ids) -> NDArray[np.bool_]:
        distinct, places = np.unique(text, return_inverse=True)
        return _near(np.array(list(map(self._model.tokenizer.has_letter, distinct.tolist())))[places], BEFORE)

    def _encode(self, context: Ids, window: Ids, is_wanted: NDArray[np.bool_]) -> Probabilities:
        probabilities, hidden = self._model.early(context + window)
        probabilities = probabilities[len(context) :]
        least, most = self._model.early_doubt
        is_sure = self._is_sure(probabilities[:, 1:].max(axis=1), most)
        is_doubt = is_wanted & self._is_over(probabilities, least) & ~is_sure
        if is_doubt.any():
            is_read = _near(is_doubt, _LATE_REACH if self._short_cuts else len(window))
            kept = np.concatenate([hidden[: len(context)], hidden[len(context) :][is_read]])
            probabilities[is_read] = self._model.late(kept)[len(context) :]
        return probabilities[is_wanted]

    def _is_over(self, probabilities: Probabilities, least: float) -> NDArray[np.bool_]:
        """The tokens that are not surely harmless."""
        return probabilities[:, 0] <= 1 - least * self._short_cuts

    def _is_sure(self, of_one_category: Probabilities, most: float) -> NDArray[np.bool_]:
        return of_one_category > 1 - (1 - most) * self._short_cuts


def _near(marked: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    return np.convolve(marked, np.ones(2 * reach + 1))[reach:-reach] > 0
