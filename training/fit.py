"""The training loops. A large teacher learns the labels; the small encoder and the screen learn from both."""

import multiprocessing
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.network import Encoder, Screen, is_text
from training.stream import IGNORED, Batch, Stream

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_TEACHER_TOKENS = 16384
_STUDENT_TOKENS = 32768
_STEPS_PER_CHECKPOINT = 1000
_TEMPERATURE = 2.0
_WARM_UP = 0.03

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
    features = torch.cpu.get_capabilities()
    is_fast = DEVICE == "cuda" or any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.autocast(DEVICE, torch.bfloat16, enabled=is_fast)


def tensors(batch: Batch) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(array).to(DEVICE, non_blocking=True).long() for array in batch)


class Learner:
    """Networks, each with its rate of learning, which rises quickly and then falls to nothing."""

    def __init__(self, rates: dict[nn.Module, float]) -> None:
        self._modules, self._rates = nn.ModuleList(rates), list(rates.values())
        groups = [{"params": module.to(DEVICE).parameters()} for module in rates]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
        self._modules.train()

    def step(self, loss: Tensor, progress: float) -> None:
        """`progress` goes from 0 to 1 over the whole training."""
        loss.backward()
        for module, group, rate in zip(self._modules, self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * min(progress / _WARM_UP, 1 - progress)
            nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def state(self) -> list[dict[str, Any]]:
        return [self._modules.state_dict(), self._optimizer.state_dict()]

    def load(self, state: list[dict[str, Any]]) -> None:
        self._modules.load_state_dict(state[0])
        self._optimizer.load_state_dict(state[1])


def _fit(
    learner: Learner,
    loss_of: Callable[[Tensor, Tensor], Tensor],
    batches: Callable[[int], Iterable[Batch]],
    steps: int,
    checkpoint: Path,
) -> None:
    """Goes on from the checkpoint, if there is one."""
    started, done = time.monotonic(), 0
    if checkpoint.exists():
        done, state = torch.load(checkpoint, map_location=DEVICE)
        learner.load(state)
    for step, batch in zip(range(done + 1, steps + 1), batches(done), strict=False):
        with autocast():
            loss = loss_of(*tensors(batch))
        learner.step(loss, step / (steps + 1))
        if step % _STEPS_PER_CHECKPOINT == 0 or step == steps:
            seconds = time.monotonic() - started
            print(f"{checkpoint.stem} step {step}: loss {loss.item():.3f}, {seconds:.0f} s", flush=True)
            torch.save([step, learner.state()], checkpoint)


def _label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    losses = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORED, reduction="none")
    return _mean(losses, labels.flatten() != IGNORED)


def _mean(losses: Tensor, counted: Tensor) -> Tensor:
    return (losses * counted).sum() / counted.sum().clamp(min=1)


def fit_teacher(teacher: Encoder, supply: Supply, seed: int, steps: int, work: Path) -> None:
    def loss_of(ids: Tensor, labels: Tensor) -> Tensor:
        return _label_loss(teacher(ids).logits, labels)

    _fit(
        Learner({teacher: 7e-5}),
        loss_of,
        lambda done: supply.batches((seed << 40) + done, _TEACHER_TOKENS),
        steps,
        work / "teacher.pt",
    )


def fit_student(
    student: Encoder, screen: Screen, teacher: Encoder, supply: Supply, seed: int, steps: int, work: Path
) -> None:
    width = teacher.eval().words.shape[1]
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
        Learner(rates),
        loss_of,
        lambda done: supply.batches((seed << 40) + (1 << 30) + done, _STUDENT_TOKENS),
        steps,
        work / "student.pt",
    )
