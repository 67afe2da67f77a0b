"""The detectors that a policy asks for, and the order in which they read a call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolveil.detect import Detector, Scan
from toolveil.detect.doubts import WEAKEST, Verdicts, hold_back, settle
from toolveil.detect.known import KnownValues, repeats
from toolveil.detect.rules import Rules
from toolveil.payload import Field
from toolveil.policy import Policy
from toolveil.support import deadline

if TYPE_CHECKING:
    import httpx2

    from toolveil.detect.llm.asking import Asker
    from toolveil.detect.llm.finder import Finder
    from toolveil.detect.llm.referee import Referee


class Stages:
    def __init__(
        self, policy: Policy, extra: Sequence[Detector] = (), llm_transport: "httpx2.AsyncBaseTransport | None" = None
    ) -> None:
        self.rules = Rules(policy.custom)
        self._tagger: Detector | None = None
        self._models: list[Detector] = [*extra]
        self.llm: Asker | None = None
        self._finder: Finder | None = None
        self._referee: Referee | None = None
        has_referee = policy.llm and policy.llm.task == "referee"
        versions = ["rules"]
        if policy.tagger.enabled and not policy.rules_only:
            from toolveil.detect.tagger import Tagger

            self._tagger = tagger = Tagger(policy.tagger, WEAKEST if policy.llm else 1)
            self._models.insert(0, tagger)
            versions.append(tagger.version)
        if policy.llm:
            from toolveil.detect.llm import asking, finder, prompt, referee

            text = prompt.Prompt("referee" if has_referee else policy.llm.reply, policy.llm.prompts)
            self.llm = asking.Asker(policy.llm, llm_transport)
            if has_referee:
                self._referee = referee.Referee(policy, text, self.llm)
            else:
                self._finder = finder.Finder(policy, policy.llm, text, self.llm)
            versions.append(f"llm:{policy.llm.model}:{text.version}")
        self.versions = " ".join(versions)

    def find_locally(self, scan: Scan, known: KnownValues, *, for_referee: bool = False) -> None:
        """Rules, then the known values, then the tagger. After `for_referee`, `settle_doubts` must follow."""
        scan.add(self.rules.detect(scan))
        scan.add(known.detect(scan))
        for model in self._models:
            found = model.detect(scan)
            scan.add(
                hold_back(scan, found) if model is self._tagger and for_referee and self.referee_of(scan) else found
            )
            deadline.check()
        self._follow_up(scan, 0)

    def referee_of(self, scan: Scan) -> "Referee | None":
        return None if scan.tool.skip_llm else self._referee

    def settle_doubts(self, scan: Scan, verdicts: Verdicts) -> None:
        known_spans = len(scan.spans)
        scan.add(settle(scan, verdicts))
        self._follow_up(scan, known_spans)

    def find_with_llm(self, scan: Scan) -> bool:
        """Whether the finder found anything new."""
        known_spans = len(scan.spans)
        if self._finder and not scan.tool.skip_llm:
            scan.add(self._finder.detect(scan))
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
