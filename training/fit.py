"""The training loops. A large teacher learns the labels; the small encoder and the screen learn from both."""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from toolveil.detect.tagger.tokenizer import PAD
from training.network import Encoder, Screen
from training.stream import IGNORED, Batch, Stream

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOKENS_PER_BATCH = 16384
_EXAMPLES_PER_SHARD = 8000
_STEPS_PER_CHECKPOINT = 1000
_TEMPERATURE = 2.0
# The screen may be wrong about a clean token far more often than about a personal one.
_SCREEN_WEIGHT = 5.0

_stream: Stream


def _shard(seed: int) -> list[Batch]:
    return _stream.batches(seed, _EXAMPLES_PER_SHARD, TOKENS_PER_BATCH)


class Supply:
    """Makes batches in forked workers, ahead of the loop. Start it before torch touches a GPU."""

    def __init__(self, stream: Stream) -> None:
        global _stream
        _stream = stream
        self._workers = max(multiprocessing.cpu_count() - 2, 1)
        self._pool = multiprocessing.get_context("fork").Pool(self._workers)

    def batches(self, seed: int) -> Iterator[Batch]:
        ahead = [self._pool.apply_async(_shard, (seed + index,)) for index in range(2 * self._workers)]
        while True:
            ahead.append(self._pool.apply_async(_shard, (seed + len(ahead),)))
            seed += 1
            yield from ahead.pop(0).get()

    def close(self) -> None:
        self._pool.terminate()


def autocast() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")


def _fit(
    rates: dict[nn.Module, float],
    loss_of: Callable[[Tensor, Tensor], Tensor],
    batches: Callable[[int], Iterable[Batch]],
    steps: int,
    checkpoint: Path,
) -> None:
    """Goes on from the checkpoint, if there is one."""
    modules = nn.ModuleList(rates).to(DEVICE).train()
    groups = [{"params": module.parameters(), "lr": rate} for module, rate in rates.items()]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.06 * steps), 1 - step / steps)
    )
    parts = (modules, optimizer, schedule)
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint, map_location=DEVICE), strict=True):
            part.load_state_dict(state)
    started, done = time.monotonic(), schedule.last_epoch
    for step, batch in zip(range(done + 1, steps + 1), batches(done), strict=False):
        ids, labels = (torch.from_numpy(array).to(DEVICE, non_blocking=True).long() for array in batch)
        with autocast():
            loss = loss_of(ids, labels)
        loss.backward()
        for module in modules:
            nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % _STEPS_PER_CHECKPOINT == 0 or step == steps:
            print(
                f"{checkpoint.stem} step {step}: loss {loss.item():.3f}, {time.monotonic() - started:.0f} s", flush=True
            )
            torch.save([part.state_dict() for part in parts], checkpoint)
    modules.eval()


def _label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    losses = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORED, reduction="none")
    return _mean(losses, labels.flatten() != IGNORED)


def _mean(losses: Tensor, counted: Tensor) -> Tensor:
    return (losses * counted).sum() / counted.sum().clamp(min=1)


def fit_teacher(teacher: Encoder, supply: Supply, seed: int, steps: int, work: Path) -> None:
    def loss_of(ids: Tensor, labels: Tensor) -> Tensor:
        return _label_loss(teacher(ids)[0], labels)

    _fit({teacher: 7e-5}, loss_of, lambda done: supply.batches((seed << 40) + done), steps, work / "teacher.pt")


def fit_student(
    student: Encoder, screen: Screen, teacher: Encoder, supply: Supply, seed: int, steps: int, work: Path
) -> None:
    bridge = nn.Linear(student.words.shape[1], teacher.words.shape[1])

    def loss_of(ids: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            advice, _, teacher_hidden = teacher(ids)
        logits, early, hidden = student(ids)
        unlike = _mean(1 - functional.cosine_similarity(bridge(hidden), teacher_hidden, dim=-1), ids != PAD)
        taught = _taught_loss(logits, ids, labels, advice) + 0.5 * _taught_loss(early, ids, labels, advice)
        return taught + unlike + _screen_loss(screen, ids, labels, advice)

    rates = {student: 2.5e-4, bridge: 1e-3, screen: 2e-3}
    _fit(rates, loss_of, lambda done: supply.batches((seed << 40) + (1 << 30) + done), steps, work / "student.pt")


def fit_common_names(student: Encoder, stream: Stream, seed: int, steps: int, work: Path) -> None:
    """Our texts give people rare names and firms common ones, and the model would take John Smith for a brand."""

    def loss_of(ids: Tensor, labels: Tensor) -> Tensor:
        logits, early, _ = student(ids)
        return _label_loss(logits, labels) + _label_loss(early, labels)

    def batches(done: int) -> Iterator[Batch]:
        for shard in count(done):
            yield from stream.batches((seed << 40) + (1 << 31) + shard, 2000, 768, common_names=True)

    _fit({student: 2.5e-5}, loss_of, batches, steps, work / "common-names.pt")


def _taught_loss(logits: Tensor, ids: Tensor, labels: Tensor, advice: Tensor) -> Tensor:
    soft = -(functional.softmax(advice / _TEMPERATURE, -1) * functional.log_softmax(logits / _TEMPERATURE, -1)).sum(-1)
    return 0.5 * _label_loss(logits, labels) + _TEMPERATURE * _mean(soft, ids != PAD)


def _screen_loss(screen: Screen, ids: Tensor, labels: Tensor, advice: Tensor) -> Tensor:
    """It should suspect whatever the labels or the teacher call personal."""
    target = torch.maximum((labels > 0).float(), 1 - functional.softmax(advice, -1)[..., 0])
    weight = torch.full((), _SCREEN_WEIGHT, device=DEVICE)
    losses = functional.binary_cross_entropy_with_logits(screen(ids), target, pos_weight=weight, reduction="none")
    return _mean(losses, ids != PAD)
