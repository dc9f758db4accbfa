"""Lists in pages. A cursor is the last item's sort key, so a deep page costs the same as the first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from faultwatch.app.db.database import Tx
from faultwatch.app.errors import InvalidError


@dataclass(frozen=True)
class Paging:
    limit: int = 1000
    cursor: str | None = None

    def key(self, length: int) -> list[int] | None:
        if not self.cursor:
            return None
        try:
            key = [int(part) for part in self.cursor.split("_")]
        except ValueError:
            key = []
        if len(key) != length or any(abs(part) >= 2**62 for part in key):
            raise InvalidError("Pass `cursor` exactly as `next` gave it.", "cursor")
        return key

    def fetch(
        self,
        tx: Tx,
        query: sa.Select[Any],
        order: Sequence[sa.Column[int]],
        view: Callable[[Any], Any],
        descending: bool = True,
    ) -> dict[str, Any]:
        if key := self.key(len(order)):
            here, last = sa.tuple_(*order), sa.tuple_(*(sa.literal(k, sa.BigInteger) for k in key))
            query = query.where(here < last if descending else here > last)
        query = query.order_by(*(column.desc() if descending else column for column in order))
        rows = tx.conn.execute(query.limit(self.limit + 1)).all()
        cursor = None
        if len(rows) > self.limit:
            cursor = "_".join(str(rows[self.limit - 1]._mapping[column]) for column in order)
        return {"items": [view(row) for row in rows[: self.limit]], "next": cursor}
