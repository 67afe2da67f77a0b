"""The detectors that a policy asks for, and the order in which they read a call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolveil.detect import Detector, Scan
from toolveil.detect.known import KnownValues, repeats
from toolveil.detect.rules import Rules
from toolveil.payload import Field
from toolveil.policy import Policy
from toolveil.support import deadline

if TYPE_CHECKING:
    import httpx2

    from toolveil.detect.llm import LLMStage


class Stages:
    def __init__(
        self, policy: Policy, extra: Sequence[Detector] = (), llm_transport: "httpx2.AsyncBaseTransport | None" = None
    ) -> None:
        self.rules = Rules(policy.custom)
        self._models: list[Detector] = [*extra]
        self.llm: LLMStage | None = None
        versions = ["rules"]
        if policy.tagger.enabled and not policy.rules_only:
            from toolveil.detect.tagger import Tagger

            tagger = Tagger(policy.tagger)
            self._models.insert(0, tagger)
            versions.append(tagger.version)
        if policy.llm:
            from toolveil.detect import llm

            self.llm = llm.LLMStage(policy.llm, policy.all_categories, llm_transport)
            versions.append(self.llm.version)
        self.versions = " ".join(versions)

    def find_locally(self, scan: Scan, known: KnownValues) -> None:
        """Rules, then the known values, then the tagger."""
        scan.add(self.rules.detect(scan))
        scan.add(known.detect(scan))
        for model in self._models:
            scan.add(model.detect(scan))
            deadline.check()
        self._follow_up(scan, 0)

    def find_with_llm(self, scan: Scan) -> bool:
        """Whether the LLM found anything new."""
        known_spans = len(scan.spans)
        if self.llm and not scan.tool.skip_llm:
            scan.add(self.llm.detect(scan))
            self._follow_up(scan, known_spans)
        return len(scan.spans) > known_spans

    def close(self) -> None:
        if self.llm:
            self.llm.close()

    def _follow_up(self, scan: Scan, first_new: int) -> None:
        """Find the new values wherever else they stand, then whatever the rules see once those are gone."""
        new = scan.spans[first_new:]
        if new:
            new += scan.add(repeats(scan, new))
        for _ in range(3):  # past that, step 7 blocks the call
            fields: dict[Field, None] = dict.fromkeys(span.field for span in new)
            new = scan.add(self.rules.detect(scan, fields)) if fields else []
