"""The training loops. A large teacher learns the labels; the small encoder and the screen learn from both."""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.network import Encoder, Screen, is_text
from training.stream import IGNORED, Batch, Stream

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# cuDNN plans afresh for each new shape, and nearly every batch has one.
torch.backends.cuda.enable_cudnn_sdp(False)
_TEACHER_TOKENS = 16384
_STUDENT_TOKENS = 32768
_STEPS_PER_CHECKPOINT = 1000
_TEMPERATURE = 2.0

_stream: Stream


def _shard(seed: int, tokens: int) -> list[Batch]:
    return _stream.batches(seed, tokens // 2, tokens)


class Supply:
    """Makes batches in forked workers, ahead of the loop. Start it before torch touches a GPU."""

    def __init__(self, stream: Stream) -> None:
        global _stream
        _stream = stream
        self._workers = max(multiprocessing.cpu_count() - 2, 1)
        self._pool = multiprocessing.get_context("fork").Pool(self._workers)

    def batches(self, seed: int, tokens: int) -> Iterator[Batch]:
        """Of about `tokens` tokens each."""
        ahead = [self._pool.apply_async(_shard, (seed + index, tokens)) for index in range(2 * self._workers)]
        while True:
            ahead.append(self._pool.apply_async(_shard, (seed + len(ahead), tokens)))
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
        return _label_loss(teacher(ids).logits, labels)

    _fit(
        {teacher: 7e-5},
        loss_of,
        lambda done: supply.batches((seed << 40) + done, _TEACHER_TOKENS),
        steps,
        work / "teacher.pt",
    )


def fit_student(
    student: Encoder, screen: Screen, teacher: Encoder, supply: Supply, seed: int, steps: int, work: Path
) -> None:
    width = teacher.words.shape[1]
    bridge, screen_bridge = nn.Linear(student.words.shape[1], width), nn.Linear(screen.WIDTH, width)

    def loss_of(ids: Tensor, labels: Tensor) -> Tensor:
        with torch.no_grad():
            advice = teacher(ids)
            wanted = functional.softmax(advice.logits / _TEMPERATURE, -1)

        def taught(logits: Tensor, counted: Tensor) -> Tensor:
            soft = -(wanted * functional.log_softmax(logits / _TEMPERATURE, -1)).sum(-1)
            return 0.5 * _label_loss(logits, labels.where(counted, IGNORED)) + _TEMPERATURE * _mean(soft, counted)

        def unlike(hidden: Tensor, counted: Tensor) -> Tensor:
            return _mean(1 - functional.cosine_similarity(hidden, advice.hidden, dim=-1), counted)

        text, reading, (screen_logits, screen_hidden) = is_text(ids), student(ids, skims=True), screen(ids)
        return (
            taught(reading.logits, text & reading.read)
            + 0.5 * taught(reading.early_logits, text)
            + unlike(bridge(reading.hidden), reading.read)
            + taught(screen_logits, text)
            + 0.3 * unlike(screen_bridge(screen_hidden), text)
        )

    rates = {student: 2.5e-4, bridge: 1e-3, screen: 2e-3, screen_bridge: 2e-3}
    _fit(
        rates,
        loss_of,
        lambda done: supply.batches((seed << 40) + (1 << 30) + done, _STUDENT_TOKENS),
        steps,
        work / "student.pt",
    )
