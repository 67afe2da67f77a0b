"""Sends cases through the real gateway, stage by stage."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from toolveil.errors import Blocked
from toolveil.evaluation.cases import Case
from toolveil.evaluation.score import Outcome, Scorer
from toolveil.gateway import pipeline_of
from toolveil.policy import Policy, ToolPolicy
from toolveil.trial import trial_gateway

if TYPE_CHECKING:
    from toolveil.evaluation.recording import Recording, Replay


def stage_policies(policy: Policy) -> dict[str, Policy]:
    """The policy cut off after each of its stages. The last one is the policy itself."""
    if not policy.llm:
        rules = {"rules": policy.model_copy(update={"rules_only": True})}
        return rules if policy.rules_only else rules | {"rules + tagger": policy}
    # The LLM is skipped and not removed, since a custom category may be invalid without one.
    tools = {"*": ToolPolicy()} | policy.tools
    local = policy.model_copy(update={"tools": {k: v.model_copy(update={"skip_llm": True}) for k, v in tools.items()}})
    if not policy.tagger.enabled:
        return {"rules": local, "rules + LLM": policy}
    off = policy.tagger.model_copy(update={"enabled": False})
    no_tagger = local.model_copy(update={"tagger": off, "llm": policy.llm.model_copy(update={"task": "find"})})
    return {"rules": no_tagger, "rules + tagger": local, "rules + tagger + LLM": policy}


def run_cases(
    cases: Sequence[Case],
    policy: Policy,
    *,
    tape: "Recording | Replay | None" = None,
    on_progress: Callable[[], object] = lambda: None,
) -> list[Outcome]:
    """Calls run one at a time, so that their timings mean something, unless they wait for an LLM."""
    scorer = Scorer(policy.all_categories)
    asks_llm = policy.llm and not all(policy.for_tool(case.tool_name).skip_llm for case in cases)
    with trial_gateway(policy, llm_transport=tape) as gateway:
        if tape and (llm := pipeline_of(gateway).stages.llm):
            llm.swap = tape.shown

        def run(case: Case) -> Outcome:
            started = time.perf_counter()
            try:
                arguments, cause = gateway.redact(case.tool_name, case.arguments).arguments, ""
            except Blocked as blocked:
                arguments, cause = None, str(blocked.cause)
            elapsed = time.perf_counter() - started
            outcome = scorer.blocked(case, cause) if cause else scorer.sent(case, arguments)
            outcome.milliseconds = elapsed * 1000
            on_progress()
            return outcome

        if not (policy.llm and asks_llm):
            if not policy.llm:
                with suppress(Blocked):  # what loads on first use is no part of a call's latency
                    gateway.redact("warm_up", {"text": "Call Mira Holt on 415-555-0137"})
            return [run(case) for case in cases]
        with ThreadPoolExecutor(policy.llm.concurrency) as pool:
            return list(pool.map(run, cases))
