"""The Python envs of a pool, as its pickle holds them.

Each env has an entry, which is a dict of plain values. Most hold a "copy": a pickle of some envs,
and this one's place in it. An env that cannot be copied is built again by its "factory", and is
then given its "fields". Either may have "given", "start_states" and "random", which are what its
worker kept for it.
"""

import builtins
import contextlib
import dataclasses
import functools
import itertools
import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from paceline._backends.python import copying, factories, rebuilding, state
from paceline._backends.python.factories import Env, Factory, MixedFactories
from paceline._backends.python.layers import KeepVideos, current_layers, saves_itself
from paceline._stored import env_parts, pickling

Entry = dict[str, Any]

_patching = threading.RLock()


def entries_of(envs: Sequence[Env], given: Sequence[dict[str, bool]]) -> list[Entry]:
    """An entry for each env, as yet without its factory. `given` has what `set_attr` has set."""
    copied = [env for env in envs if not _lives_elsewhere(env)]
    try:
        pickled = copying.dumps_envs(copied)
    except TypeError:
        copied = [env for env in copied if copying.succeeds(copying.dumps_envs, [env])]
        pickled = copying.dumps_envs(copied)
    ids, places = set(map(id, copied)), itertools.count()
    return [
        {"given": names, "copy": (pickled, next(places))}
        if id(env) in ids
        else {"given": names, "fields": rebuilding.dump_fields(env, names)}
        for env, names in zip(envs, given, strict=True)
    ]


def with_factories(entries: list[Entry], env_fns: Sequence[Factory]) -> dict[str, Any]:
    """What `factories_of` takes."""
    for entry, factory in zip(entries, env_fns, strict=True):
        if "copy" in entry:
            continue
        earlier = entry_of(factory)
        entry["factory"] = earlier.get("factory", earlier) or factories.plain(original(factory))
    return {"entries": entries, "mixed": isinstance(env_fns, MixedFactories)}


def factories_of(stored: Any) -> list[Factory]:
    """Functions that give the envs of a pickled pool. Older pickles hold the pool's own."""
    if isinstance(stored, dict):
        entries, mixed = stored["entries"], stored["mixed"]
    else:
        plain, mixed = stored
        distinct = {id(factory): {"factory": factory} for factory in plain}
        entries = [distinct[id(factory)] for factory in plain]
    loaded: dict[bytes, dict[int, Env]] = {}
    return (MixedFactories if mixed else list)(StoredFactory(entry, loaded) for entry in entries)


def dump_envs(envs: Sequence[Env], env_fns: Sequence[Factory], started: bool) -> bytes:
    """Pickle envs that no pool holds, in their present state. `load_envs` gives them back."""
    entries = entries_of(envs, [{}] * len(envs))
    for entry, env in zip(entries, envs, strict=True):
        if started and "copy" not in entry:
            entry["state"] = state.EnvStates().save(env, None)
    return pickling.dumps(with_factories(entries, env_fns))


def load_envs(pickled: bytes) -> tuple[list[Env], list[Factory]]:
    """The envs, and the functions that `dump_envs` is to be given with them."""
    stored = pickle.loads(pickled)
    env_fns = factories_of(stored)
    envs = [factory() for factory in env_fns]
    for index, entry in enumerate(stored["entries"]):
        if "state" in entry:
            state.EnvStates().load(envs, index, entry["state"], as_start=False, fresh=True)
    return envs, env_fns


@dataclasses.dataclass(frozen=True)
class InPlaceOf:
    """A factory that is called in place of the `original`, which is what a pickle stores."""

    original: Factory
    call: Factory

    def __call__(self) -> Env:
        return self.call()


def original(factory: Factory) -> Factory:
    return original(factory.original) if isinstance(factory, InPlaceOf) else factory


def entry_of(factory: Factory) -> Entry:
    factory = original(factory)
    return factory.entry if isinstance(factory, StoredFactory) else {}


class StoredFactory:
    """Makes the env of an entry. `loaded` has the copies that no call has taken yet."""

    def __init__(self, entry: Entry, loaded: dict[bytes, dict[int, Env]]):
        self.entry, self._loaded = entry, loaded

    def __call__(self) -> Env:
        if "copy" not in self.entry:
            return self._rebuild()
        pickled, place = self.entry["copy"]
        with _patching:
            if place not in self._loaded.get(pickled, ()):
                envs = copying.loads_envs(pickled, moved=self.entry.get("moved", False))
                self._loaded[pickled] = dict(enumerate(envs))
            return self._loaded[pickled].pop(place)

    def _rebuild(self) -> Env:
        factory = self.entry["factory"]
        with _keeping_monitor_logs():
            is_entry = isinstance(factory, dict)
            env = (StoredFactory(factory, {}) if is_entry else factories.from_plain(factory))()
        if "fields" in self.entry:
            try:
                rebuilding.load_fields(env, self.entry["fields"])
            except ValueError:
                env.close()
                raise
        for layer in current_layers(env):
            KeepVideos.install(layer)
        return env


def _lives_elsewhere(env: Env) -> bool:
    """An env with `get_state` may be a handle on a simulator, which a copy of it would share."""
    chain = current_layers(env)
    return any(saves_itself(layer) and not copying.has_own_pickle(layer) for layer in chain)


@contextlib.contextmanager
def _keeping_monitor_logs() -> Iterator[None]:
    """A `Monitor` that is made meanwhile adds to its log, which it would otherwise empty."""
    diverted: list[Any] = []

    def open_(usual: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "w" in mode and str(file).endswith("monitor.csv") and os.path.isfile(file):
            # The log has its header already.
            kwargs["opener"] = lambda path, flags: os.open(os.devnull, os.O_WRONLY)
            diverted.append(usual(file, mode, *args, **kwargs))
            return diverted[-1]
        return usual(file, mode, *args, **kwargs)

    with _patching:
        usual = builtins.open
        builtins.open = functools.partial(open_, usual)
        try:
            yield
        finally:
            builtins.open = usual
    for file in (file for file in diverted if not file.closed):
        file.flush()
        with env_parts.load_log(file.name, file.encoding, "") as log:
            os.dup2(log.fileno(), file.fileno(), inheritable=False)
