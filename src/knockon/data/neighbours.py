"""Who affects whom, row by row, in memory proportional to the edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from knockon.data.codes import renumber


class Edges(NamedTuple):
    """In order of receiver."""

    receiver: np.ndarray
    sender: np.ndarray
    kind: np.ndarray
    weight: np.ndarray
    stands_for: np.ndarray
    """How many edges each one represents."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Each row listens to one pool of rows for each kind of edge.

    With an edge list every row has pools of its own. The members of a group share one pool and each
    leaves itself out, so a group costs its size and not its square.
    """

    members: sparse.csr_array
    """Pools × rows: each member's edge weight."""
    pool: np.ndarray
    """Rows × kinds: the pool that a row listens to. There are no kinds where there is no graph."""
    shared: bool = False
    """Whether a row is itself in its pool, with weight 1."""

    @classmethod
    def none(cls, rows: int) -> Self:
        return cls(sparse.csr_array((0, rows), dtype=np.float32), np.zeros((rows, 0), np.int32))

    @classmethod
    def from_edges(
        cls,
        rows: int,
        receiver: np.ndarray,
        sender: np.ndarray,
        weight: np.ndarray,
        kind: np.ndarray,
        kinds: int,
    ) -> Self:
        entries = (weight.astype(np.float32), (receiver * kinds + kind, sender))
        members = sparse.csr_array(entries, shape=(rows * kinds, rows))
        return cls(members, np.arange(rows * kinds, dtype=np.int32).reshape(rows, kinds))

    @classmethod
    def from_groups(cls, group: np.ndarray) -> Self:
        """`group` numbers the groups from 0."""
        members = sparse.csr_array((np.ones(len(group), np.float32), (group, np.arange(len(group)))))
        return cls(members, group.astype(np.int32)[:, None], shared=True)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of the parts' rows laid end to end."""
        pools = np.cumsum([0, *(part.members.shape[0] for part in parts)], dtype=np.int32)
        members = sparse.block_diag([part.members for part in parts], "csr", np.float32)
        pool = np.concatenate([part.pool + first for part, first in zip(parts, pools, strict=False)])
        return cls(sparse.csr_array(members), pool, parts[0].shared)

    @property
    def kinds(self) -> int:
        return self.pool.shape[1]

    @property
    def linked(self) -> bool:
        """Whether any row has a neighbour."""
        return bool(self.members.nnz > (self.members.shape[0] if self.shared else 0))

    @cached_property
    def degree(self) -> np.ndarray:
        """Rows × kinds: the summed weight of a row's neighbours."""
        return self.total(np.ones((self.members.shape[1], 1), np.float32))[:, :, 0]

    @cached_property
    def unweighted(self) -> Self:
        """Itself, where every edge has the weight 1."""
        return (
            self
            if (self.members.data == 1).all()
            else type(self)(self.members.sign(), self.pool, self.shared)
        )

    def total(self, values: np.ndarray) -> np.ndarray:
        """Rows × kinds × columns: the weighted sum of `values` over each row's neighbours."""
        sums = self.members @ values
        if self.shared:
            return sums[self.pool] - values[: len(self.pool), None]
        return sums.reshape(*self.pool.shape, values.shape[1])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """As `total`, but the weighted mean, which is 0 for an island."""
        total = self.total(values)
        return np.divide(total, np.where(self.degree > 0, self.degree, 1)[:, :, None], out=total)

    def nearness(self) -> np.ndarray:
        """A rank for each row, in which rows that are close hear the same neighbours."""
        if self.shared:
            return self.pool[:, 0]
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        members, rows = self.members, len(self.pool)
        links = sparse.csr_array(
            (members.data, members.indices, members.indptr[:: self.kinds].copy()), (rows, rows)
        )
        rank = np.empty(rows, np.int32)
        rank[reverse_cuthill_mckee(links, symmetric_mode=True)] = np.arange(rows)
        return rank

    def edges(self, most: int) -> Edges:
        """Edge by edge. In a large group, each member hears and is heard by `most` of the others."""
        starts, members = self.members.indptr, self.members.indices
        if not self.shared:
            receiver, kind = np.divmod(
                np.repeat(np.arange(len(starts) - 1), np.diff(starts)), self.kinds or 1
            )
            return Edges(receiver, members, kind, self.members.data, np.ones(len(members)))
        size = np.diff(starts)[self.pool[:, 0]]
        heard = np.minimum(size - 1, most)
        receiver = np.repeat(np.arange(len(size)), heard)
        turn = np.arange(len(receiver)) - (np.cumsum(heard) - heard)[receiver]
        first, size, heard = starts[self.pool[receiver, 0]], size[receiver], heard[receiver]
        place = (np.argsort(members)[receiver] - first + 1 + turn * (size - 1) // heard) % size
        ones = np.ones(len(receiver), np.float32)
        return Edges(receiver, members[first + place], np.zeros_like(receiver), ones, (size - 1) / heard)

    def take(self, rows: np.ndarray) -> Self:
        """The neighbours among these distinct rows alone, in their order."""
        if self.shared:
            return self.from_groups(np.unique(self.pool[rows, 0], return_inverse=True)[1])
        members = self.members[self.pool[rows].ravel()][:, rows]
        return type(self)(members, np.arange(members.shape[0], dtype=np.int32).reshape(len(rows), self.kinds))

    def side_by_side(self, rows: np.ndarray, copy: np.ndarray) -> Self:
        """As `take`, but quick, for whole frames laid end to end. `copy` numbers them; one may recur."""
        pools = self.pool[rows]
        if self.shared:
            return self.from_groups(
                np.unique(copy * np.int64(self.members.shape[0]) + pools[:, 0], return_inverse=True)[1]
            )
        members = self.members[pools.ravel()]
        shift = (np.arange(len(rows)) - rows).astype(members.indices.dtype)
        shift = np.repeat(np.repeat(shift, self.kinds), np.diff(members.indptr))
        moved = sparse.csr_array(
            (members.data, members.indices + shift, members.indptr), (pools.size, len(rows))
        )
        return type(self)(moved, np.arange(pools.size, dtype=np.int32).reshape(pools.shape))

    def around(self, rows: np.ndarray, hops: int = 1) -> tuple[np.ndarray, Self]:
        """These rows followed by all others within `hops` of them, and the neighbours in that numbering.

        The outermost ring only sends, so it has no pools. The cost is that of the part, not of the whole.
        """
        nodes = rows
        for _ in range(hops):
            listeners = self.pool[nodes]
            heard, pool = np.unique(listeners, return_inverse=True) if self.shared else _in_order(listeners)
            members = self.members[heard]
            sender, senders = renumber(members.indices)
            nodes = np.concatenate([nodes, senders[~np.isin(senders, nodes, assume_unique=True)]])
        order = np.argsort(nodes)
        place = order[np.searchsorted(nodes, senders, sorter=order)]
        local = sparse.csr_array((members.data, place[sender], members.indptr), (len(heard), len(nodes)))
        return nodes, type(self)(local, pool.reshape(listeners.shape).astype(np.int32), self.shared)


def _in_order(pools: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pools.ravel(), np.arange(pools.size)
