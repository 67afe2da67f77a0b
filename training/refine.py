"""Trains a tagger on from its weights, on a CPU: python -m training.refine --data FOLDER

Each round mines the model's errors from a new sample of real text, and then trains on them and on the stream.
The screen learns from every row. The encoder costs ten times as much, and gets mostly those that the screen finds hard.
"""

import argparse
import pickle
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from toolveil.detect.tagger.decode import LABELS
from toolveil.detect.tagger.model import BUILT_IN_FOLDER
from toolveil.detect.tagger.tokenizer import PAD
from training import base
from training.export import export
from training.fit import DEVICE, Learner, Supply, autocast, tensors
from training.harvest import Piece, harvest, read_pieces
from training.load import load
from training.mine import mine
from training.network import Encoder, Screen
from training.real import People
from training.stream import IGNORED, Batch, Row, Stream, batched
from training.values import LOCALES
from training.vocabulary import pieces_of

_LANGUAGES = 50
_LONE_WORD = re.compile(r"\W*[A-Z][a-z]+\W*")
_SCREEN_TOKENS = 4096
_ENCODER_TOKENS = 2304
# So many rows are sorted by length before they are cut into the encoder's batches.
_ROWS_AT_A_TIME = 1500
# The chance that a row goes to the encoder: this, and more for the screen's worst error in it.
_LEAST_CHANCE, _CHANCE_PER_ERROR = 0.1, 3
# What the screen clears is lost, and what it doubts is only read again.
_SCREEN_COST_OF_A_MISS = 3.0
# Mining brings in only false finds, which would make the encoder shy.
_ENCODER_COST_OF_A_MISS = 1.6


class Lessons:
    def __init__(self, encoder: Encoder, screen: Screen) -> None:
        self.encoder, self.screen = encoder, screen
        self.learners = Learner({encoder: 6e-5}), Learner({screen: 5e-4})

    def teach_screen(self, batch: Batch, progress: float) -> Iterator[Row]:
        """Returns the rows that the encoder should learn from."""
        ids, labels = tensors(batch)
        with autocast():
            logits = self.screen(ids)[0].float()
        self.learners[1].step(_loss(logits, labels, _SCREEN_COST_OF_A_MISS), progress)
        is_picked = torch.rand(len(ids), device=DEVICE) < _LEAST_CHANCE + _CHANCE_PER_ERROR * _errors(logits, labels)
        for row_ids, row_labels in zip(ids[is_picked], labels[is_picked], strict=True):
            yield row_ids[row_ids != PAD].tolist(), row_labels[row_ids != PAD].tolist()

    def teach_encoder(self, batch: Batch, progress: float) -> float:
        ids, labels = tensors(batch)
        with autocast():
            reading = self.encoder(ids, skims=True)
            loss = _loss(reading.logits, labels.where(reading.read, IGNORED), _ENCODER_COST_OF_A_MISS)
            both = loss + 0.5 * _loss(reading.early_logits, labels, _ENCODER_COST_OF_A_MISS)
        self.learners[0].step(both, progress)
        return loss.item()


def _loss(logits: Tensor, labels: Tensor, cost_of_a_miss: float) -> Tensor:
    weights = torch.tensor([1.0] + [cost_of_a_miss] * (len(LABELS) - 1), device=DEVICE)
    total = functional.cross_entropy(logits.float().transpose(1, 2), labels, weights, reduction="sum")
    return total / (labels != IGNORED).sum().clamp(min=1)


def _errors(logits: Tensor, labels: Tensor) -> Tensor:
    """Each row's worst."""
    right = logits.detach().softmax(-1).gather(2, labels.clamp(min=0)[..., None])[..., 0]
    return (1 - right).where(labels != IGNORED, 0).amax(1)


def _train_round(lessons: Lessons, batches: Iterator[Batch], steps: int, number: int, rounds: int) -> None:
    rng, started, rows, losses, tokens = random.Random(number), time.monotonic(), [], [], 0
    for step, batch in enumerate(islice(batches, steps), 1):
        progress = (number + step / steps) / rounds
        rows += lessons.teach_screen(batch, progress)
        if len(rows) >= _ROWS_AT_A_TIME or step == steps:
            losses += [lessons.teach_encoder(picked, progress) for picked in batched(rows, _ENCODER_TOKENS, rng)]
            tokens += sum(len(ids) for ids, _ in rows)
            rows = []
            mean, seconds = sum(losses[-100:]) / len(losses[-100:]), time.monotonic() - started
            print(f"round {number} step {step}: {tokens} tokens, loss {mean:.4f}, {seconds:.0f} s", flush=True)


def _worth_learning(pieces: list[Piece]) -> list[Piece]:
    """Of messages and paragraphs. A lone word, or a few in a rare language, look no different from a rare name."""
    texts = [piece for piece in pieces if piece.kind == "text"]
    languages = {lang for lang, _ in Counter(piece.lang for piece in texts).most_common(_LANGUAGES)}
    known = [piece for piece in texts if piece.lang in LOCALES and not _LONE_WORD.fullmatch(piece.text)]
    return known + [piece for piece in texts if piece.lang in languages - set(LOCALES) and len(piece.text) > 24]


def _mean_of(folders: list[Path], words: dict[str, Tensor], tokenizer: bytes) -> Encoder:
    """Small batches are noisy, and wear away what the teacher taught. The mean of all stages beats the last."""
    encoders = [load(folder, words, pieces_of(tokenizer))[0] for folder in folders]
    states = [encoder.state_dict() for encoder in encoders]
    encoders[0].load_state_dict({name: sum(state[name] for state in states) / len(states) for name in states[0]})
    return encoders[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public data, laid out as training/README.md says")
    parser.add_argument("--work", type=Path, default=Path("build/tagger"), help="packages and checkpoints")
    parser.add_argument("--start", type=Path, default=BUILT_IN_FOLDER, help="the model folder to train on from")
    parser.add_argument("--out", type=Path, default=Path("build/weights"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=640, help="batches of the screen in a round")
    parser.add_argument("--pieces", type=int, default=7000, help="of files, English and other text, to mine in a round")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    data, work = options.data, options.work
    torch.set_num_threads(options.threads)

    harvest(work)
    kept = set(pieces_of((options.start / "tokenizer.model").read_bytes()))
    tokenizer = base.prepare(data, work, ["student"], kept)
    torch.manual_seed(options.seed)
    student = base.load_base(work, "student")
    lessons = Lessons(*load(options.start, student, pieces_of(tokenizer)))
    pieces = read_pieces(work, "train")
    stream, people = Stream(data, work, pieces, tokenizer), People(data)
    files, messages = [piece for piece in pieces if piece.kind != "text"], _worth_learning(pieces)
    kinds = files, [piece for piece in messages if piece.lang == "en"], [p for p in messages if p.lang != "en"]
    checkpoint, done = work / "refined.pt", 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, map_location=DEVICE)
        for learner, state in zip(lessons.learners, states, strict=True):
            learner.load(state)

    for number in range(options.rounds):
        seed, mined = (options.seed << 40) + (number << 20), work / f"mined-{number}.pickle"
        if not mined.exists():
            rng, folder = random.Random(seed), work / f"round-{number - 1}" if number else options.start
            chosen = [piece for kind in kinds for piece in rng.sample(kind, options.pieces)]
            texts = [e for piece in chosen for e in people.examples(piece, rng)]
            mined.write_bytes(pickle.dumps(mine(folder, stream.with_keys(texts, seed), people.given)))
        stream.add_real(*pickle.loads(mined.read_bytes()))
        if number >= done:
            torch.manual_seed(seed)
            supply = Supply(stream)
            _train_round(lessons, supply.batches(seed, _SCREEN_TOKENS), options.steps, number, options.rounds)
            supply.close()
            export(lessons.encoder, lessons.screen, tokenizer, work / f"round-{number}")
            torch.save([number + 1, *(learner.state() for learner in lessons.learners)], checkpoint)
    folders = [options.start, *(work / f"round-{number}" for number in range(options.rounds))]
    export(_mean_of(folders, student, tokenizer), lessons.screen, tokenizer, options.out)


if __name__ == "__main__":
    main()
