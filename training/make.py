"""Makes the tagger: python -m training.make --data FOLDER"""

import argparse
from pathlib import Path

import torch

from toolveil.detect.tagger.model import BUILT_IN_FOLDER
from training import base
from training.export import export
from training.fit import Supply, fit_common_names, fit_student, fit_teacher
from training.network import Encoder, Screen
from training.stream import Stream

# Chosen on the validation split; `python -m training.validate` shows their effect.
THRESHOLDS = {"threshold": 0.3, "screen_threshold": 0.12, "early_doubt": 0.03}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public data, laid out as training/README.md says")
    parser.add_argument("--work", type=Path, default=Path("build/tagger"), help="base models and checkpoints")
    parser.add_argument("--out", type=Path, default=BUILT_IN_FOLDER)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--teacher-steps", type=int, default=2200)
    parser.add_argument("--steps", type=int, default=10000)
    parser.add_argument("--last-steps", type=int, default=200)
    options = parser.parse_args()

    tokenizer = base.prepare(options.data, options.work)
    supply = Supply(stream := Stream(options.data, tokenizer))
    torch.manual_seed(options.seed)
    teacher = Encoder(base.load_base(options.work, "teacher"))
    student = Encoder(base.load_base(options.work, "student"))
    screen = Screen(student.words)
    fit_teacher(teacher, supply, options.seed, options.teacher_steps, options.work)
    fit_student(student, screen, teacher, supply, options.seed, options.steps, options.work)
    supply.close()
    fit_common_names(student, stream, options.seed, options.last_steps, options.work)
    export(student, screen, tokenizer, THRESHOLDS, options.out)


if __name__ == "__main__":
    main()
