"""The text that a reviewer asks to have redacted, and where a call holds it."""

import re
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from toolveil.detect import Span
from toolveil.detect.phrases import splits_a_word
from toolveil.errors import Refused
from toolveil.payload import Field, Kind
from toolveil.payload.layers import fold


class Selection(NamedTuple):
    text: str
    category: str
    # The number of the only field to look in.
    field: int | None = None
    # The longer word, if the text was picked out of one.
    within: str = ""

    def everywhere(self, places: list[Field]) -> list[Span]:
        """In any case and spacing, also inside words."""
        if not (words := fold(self.text).split()):
            raise Refused("give the text to redact")
        pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
        return [Span(p, *m.span(), self.category, "reviewer") for p in places for m in pattern.finditer(p.text)]

    def meant(self, places: list[Field]) -> list[Span]:
        """As whole words, and where it was picked out of one. Inside any other word only if it stands nowhere else."""
        places = [place for number, place in enumerate(places) if self.field in (None, number)]
        hosts: defaultdict[Field, list[Span]] = defaultdict(list)
        for host in Selection(self.within, self.category).meant(places) if fold(self.within).strip() else ():
            hosts[host.field].append(host)

        def is_meant(span: Span) -> bool:
            begun = bisect_right(hosts[span.field], span.start, key=lambda host: host.start)
            is_picked = begun > 0 and span.end <= hosts[span.field][begun - 1].end
            return is_picked or not any(splits_a_word(span.field.text, edge) for edge in (span.start, span.end))

        found = self.everywhere(places)
        chosen = list(filter(is_meant, found)) or found
        # Keys and numbers are the call's shape, so they are meant only if no string holds the text.
        return [span for span in chosen if span.field.kind is Kind.STRING] or chosen
