"""Where each env of a pool is now, and moving envs between the Python backend and native groups."""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from paceline import _core
from paceline._accelerate.base import NotKnownError
from paceline._accelerate.chain import Chain
from paceline._accelerate.cut import Backoff
from paceline._accelerate.group import NativeGroup
from paceline._accelerate.recognise import whole_chain
from paceline._backends.python.backend import PythonBackend
from paceline._vector import infos
from paceline._vector.backend import Step
from paceline._vector.options import PoolOptions
from paceline.spaces._tree import map_leaves


class Share(NamedTuple):
    """The envs of a call that are in one native group, or with `None` in the Python backend."""

    group: NativeGroup | None
    envs: list[int]
    #: Their places among the call's envs, and in the group.
    rows: Any
    slots: list[int]


class Placement:
    """Every env begins in `python`. Those with one of `chains` have a slot in a group as well.

    An env joins its group just before a step, and leaves it when the program touches it. Its
    lifecycle goes along: back in Python, that waits in `_arriving` until `settle_in` is called.

    Args:
        before_leaving: Called with a group and an env, to take the results that are pending there.
    """

    def __init__(
        self,
        python: PythonBackend,
        chains: dict[int, Chain],
        options: PoolOptions,
        before_leaving: Callable[[NativeGroup, int], None],
    ):
        self.python, self._options, self._before_leaving = python, options, before_leaving
        self.envs = python.executor.local_envs() or []
        by_key: dict[Hashable, list[int]] = {}
        for env, chain in chains.items():
            by_key.setdefault(chain.pool_key(), []).append(env)
        #: The pool's id of the env for each slot of a group.
        self.ids: dict[NativeGroup, Any] = {}
        self.slots: dict[int, tuple[NativeGroup, int]] = {}
        for ids in by_key.values():
            own = options if len(ids) == options.num_envs else options.for_part(len(ids))
            group = NativeGroup([chains[env] for env in ids], own)
            self.ids[group] = np.array(ids)
            self.slots.update({env: (group, slot) for slot, env in enumerate(ids)})
        self.in_python = set(range(options.num_envs))
        #: Envs in Python that may run the user's code, and so may look at other envs.
        self.unknown = self.in_python - chains.keys()
        #: Native envs that have not moved yet. Their lifecycle in Python is still right.
        self.unmoved: set[int] = set()
        #: Envs that failed in native code and have left since.
        self.failed: set[int] = set()
        self.lock, self.gate = threading.RLock(), _core.Gate()
        self._process = os.getpid()
        #: Whether one group stepped all the envs last, and nothing has happened to them since.
        self.is_steady = False
        self.steps = 0
        self._turns: list[Share] | None = None
        self._joined_at: dict[int, int] = {}
        self._backoffs = {env: Backoff() for env in chains}
        self._arriving: dict[int, tuple[bytes, Any]] = {}

    def is_inherited(self) -> bool:
        """Whether this is a forked child, which may use the envs but not the pool."""
        return os.getpid() != self._process

    def shut_gate(self) -> None:
        self.is_steady = False
        self.steps += self.gate.shut()

    def join_due(self, envs: Iterable[int]) -> None:
        """Move to their groups those of these idle Python envs that can go."""
        due = [env for env in envs if env in self._backoffs and self._backoffs[env].is_due()]
        if not due:
            return
        started = set(self.python.started()) - self.failed
        chains = {env: self._chain(env) for env in due if env in started}
        ready = [env for env, chain in chains.items() if chain]
        asked = [env for env in ready if env not in self._arriving]
        headers = dict(zip(asked, self.python.headers(asked) if asked else (), strict=True))
        for env in ready:
            group, slot = self.slots[env]
            header = headers.get(env) or self._arriving[env][0]
            try:
                group.join(slot, chains[env], header, functools.partial(self.leave, env))  # type: ignore[arg-type]
            except NotKnownError:
                self._backoffs[env].failed()
                continue
            self.in_python.remove(env)
            self._turns = None
            self.unmoved.add(env)
            self._joined_at[env] = self.steps

    def _chain(self, env: int) -> Chain | None:
        chain, self._turns = whole_chain(self.envs[env], self._options), None
        if isinstance(chain, str):
            self.unknown.add(env)
            self._backoffs[env].failed()
            return None
        self.unknown.discard(env)
        return chain

    def leave(self, env: int) -> None:
        with self.lock:
            self.shut_gate()  # Only now, since a step that held the lock may have opened it.
            if env in self.in_python:
                return
            group, slot = self.slots[env]
            self._before_leaving(group, env)
            if not (env in self.unmoved or self.is_inherited()):
                header, result = group.latest(slot)
                if header is None:
                    self._arriving.pop(env, None)
                    self.failed.add(env)
                else:
                    self._arriving[env] = header, view_of(result, self.python)
            base = group.chains[slot].base
            group.leave(slot)
            self.in_python.add(env)
            self._turns, self.is_steady = None, False
            self.unknown.add(env)  # It may be about to be patched.
            self.unmoved.discard(env)
            self._backoffs[env].came_back(base, self.steps - self._joined_at[env])

    def leave_all(self, envs: Iterable[int] | None = None) -> None:
        for env in list(self.slots if envs is None else envs):
            self.leave(env)

    def follow_patches(self) -> None:
        for group, ids in self.ids.items():
            if not group.is_followed():
                self.leave_all(ids.tolist())

    def settle_in(self) -> None:
        """Give the Python backend the lifecycles of the envs that have come back."""
        if self._arriving and (envs := sorted(self._arriving.keys() & self.in_python)):
            headers, views = zip(*(self._arriving[env] for env in envs), strict=True)
            self.python.take_over(envs, list(headers), list(views))
            for env in envs:
                del self._arriving[env]

    def close(self, settle: Callable[[], None]) -> None:
        """Give every env its state back for good, and stop the groups' threads."""
        if self.gate.is_busy() or not self.lock.acquire(blocking=False):
            raise RuntimeError("this vector env is in use by another thread")
        try:
            settle()
            self.leave_all()
            self._backoffs.clear()
            for group in self.ids:
                group.pool.close()
        finally:
            self.lock.release()

    def share_out(self, envs: Sequence[int]) -> list[Share]:
        """The shares of `envs` that each part has, the Python backend's last."""
        found: dict[NativeGroup | None, list[int]] = {}
        for row, env in enumerate(envs):
            found.setdefault(None if env in self.in_python else self.slots[env][0], []).append(row)
        shares = []
        for group, rows in sorted(found.items(), key=lambda item: item[0] is None):
            own = [envs[row] for row in rows]
            slots = [self.slots[env][1] for env in own] if group else []
            shares.append(Share(group, own, np.array(rows), slots))
        return shares

    def turns(self) -> list[Share]:
        """The shares of all the envs, in an order for a lockstep step. It is kept until one moves.

        The user's code may look at another env, which has to be where gymnasium's loop has it.
        """
        if self._turns is None:
            everyone = range(len(self.envs))
            runs = itertools.groupby(everyone, self.in_python.__contains__)
            in_order = [list(run) for _, run in runs] if self.unknown else [list(everyone)]
            shares = (share for run in in_order for share in self.share_out(run))
            self._turns = [share._replace(rows=np.array(share.envs)) for share in shares]
        return self._turns


def view_of(result: Step, python: PythonBackend) -> Any:
    """A batch of one, as the observations and infos that its env returned."""
    observation = map_leaves(lambda _, part: part[0], python.spaces.single_observation, result[0])
    info = infos.row(result[4], 0)
    ending = (info.pop("final_obs"), info.pop("final_info")) if "final_obs" in info else None
    for part in (info, *(ending or ())[1:]) if python.options.record_episode_statistics else ():
        part.pop("episode", None)  # The lifecycle reports that.
    return (observation, info), ending
