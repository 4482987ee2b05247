"""Recognises what 0.1.0 answered after a backup was made, once that backup is restored.

Its replies were signed with a key made from the turn's id, which the restored database may never have had.
"""

import hashlib
import math
import re

from harnessd.conductor.trackers.links import Link
from harnessd.sources.delivery import seconds
from harnessd.store import Database, trackers
from harnessd.store.turns import Turn

_OLD_SIGNATURE = re.compile(r"harnessd reply ([0-9a-f]{12})\b\S*(?: -->)?\s*\Z")


def old_key(turn: Turn) -> str:
    return hashlib.sha256(f"{turn.session_id} {turn.id}".encode()).hexdigest()[:12]


async def answer_to(db: Database, link: Link, turn: Turn) -> str:
    """The key of the first such reply since the turn's event that is no other turn's, if there is one.

    A subject's requests were answered in order, and come back in order. A turn that is skipped names the key.
    """
    assert turn.work and link.api
    event = turn.work.event
    if event.is_finding or event.occurred_at is None:
        return ""
    remarks = (await link.api.subjects.read(event, event.number or 0)).remarks[1:]
    keys = [
        found[1]
        for remark in remarks
        if (found := _OLD_SIGNATURE.search(remark.text))
        and link.standing(event, remark.login, remark.user_id) == "own"
        and remark.private == bool(event.private)
        and (seconds(remark.time) or 0) >= math.floor(event.occurred_at)
    ]
    with db.read() as connection:
        others = trackers.other_turns(connection, turn) if keys else []
    taken = {*map(old_key, others), *(other.detail[-12:] for other in others if other.outcome == "skipped")}
    return next((key for key in keys if key not in taken), "")
