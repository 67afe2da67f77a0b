"""Step 5 with a referee. It comes before anything is decided or learned, so that a cleared name leaves no trace."""

from toolveil.detect.doubts import Verdicts, open_doubts
from toolveil.detect.stages import Stages
from toolveil.errors import Blocked, as_blocked
from toolveil.pipeline.decide import Declared
from toolveil.pipeline.parse import Reading
from toolveil.support import deadline


def with_verdicts(reading: Reading, stages: Stages, declared: Declared) -> Reading:
    """After a failure the doubtful names are finds all the same, so that none is in the block's record in clear."""
    scan, judge = reading.scan, reading.judge
    if not (scan.doubts and (referee := stages.referee_of(scan))):
        return reading
    verdicts: Verdicts = {}
    try:
        if not judge.tool.observe:  # a call that is blocked already is shown to no LLM
            judge.enforce(scan, judge.decide(scan, declared))
        decisions = judge.decide(scan, declared, open_doubts(scan))
        with deadline.paused():
            verdicts = referee.judge(scan, [span for span, action, _ in decisions if action != "passed"])
    except Blocked as problem:
        reading = reading._replace(problem=as_blocked(problem))
    stages.settle_doubts(scan, verdicts)
    return reading
