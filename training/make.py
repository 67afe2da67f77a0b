"""Makes the tagger: python -m training.make --data FOLDER"""

import argparse
from pathlib import Path

import torch

from toolveil.detect.tagger.model import BUILT_IN_FOLDER
from training import base
from training.export import export
from training.fit import Supply, fit_student, fit_teacher
from training.harvest import harvest, read_pieces
from training.network import Encoder, Screen
from training.stream import Stream
from training.vocabulary import pieces_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public data, laid out as training/README.md says")
    parser.add_argument("--work", type=Path, default=Path("build/tagger"), help="base models and checkpoints")
    parser.add_argument("--out", type=Path, default=BUILT_IN_FOLDER)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--teacher-steps", type=int, default=2600)
    parser.add_argument("--steps", type=int, default=8000)
    options = parser.parse_args()

    harvest(options.work)
    tokenizer = base.prepare(options.data, options.work)
    supply = Supply(Stream(options.data, options.work, read_pieces(options.work, "train"), tokenizer))
    torch.manual_seed(options.seed)
    teacher = Encoder(base.load_base(options.work, "teacher"))
    student = Encoder(base.load_base(options.work, "student"))
    screen = Screen([teacher.words, student.words], pieces_of(tokenizer))
    fit_teacher(teacher, supply, options.seed, options.teacher_steps, options.work)
    fit_student(student, screen, teacher, supply, options.seed, options.steps, options.work)
    supply.close()
    export(student, screen, tokenizer, options.out)


if __name__ == "__main__":
    main()
