"""What became of a call that waits for no reviewer any more, as the trail has it."""

from dataclasses import dataclass

from toolveil.errors import NotFound
from toolveil.oversight.trail import Trail
from toolveil.pipeline.review_item import Place
from toolveil.pipeline.review_queue import ENDINGS
from toolveil.store import Store
from toolveil.store.tables import checked_id, show_time


@dataclass(frozen=True, slots=True)
class Closed:
    id: str
    tool: str
    # Where it stood in the queue.
    place: Place
    outcome: str
    at: int
    # The holder and the id of the key that decided it. Empty if it ended in another way.
    by: str
    key: str

    @property
    def reason(self) -> str:
        if self.by:
            return f"a reviewer {self.outcome} the call ({self.by}, {show_time(self.at)})"
        return ENDINGS.get(self.outcome, "the call is already approved")


def closed_call(store: Store, account: str, id: str) -> Closed:
    records = Trail(store, account).call(checked_id(id, "held call"))
    # A release only follows from the approval, which says more.
    endings = [r for r in records if r.kind == "review" and r.outcome in {*ENDINGS, "approved"} - {"released"}]
    if not endings:
        raise NotFound("no held call has that id")
    last = endings[-1]
    place = Place(int(last.outcome == "dismissed"), records[0].at, id)
    return Closed(id, last.tool, place, last.outcome, last.at, last.detail.get("by", ""), last.detail.get("key", ""))
