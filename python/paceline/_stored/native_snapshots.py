"""Loading a native env's snapshot into the Python objects that it stands for.

`vectorize` saves its envs as Python envs. In its first release it saved a native snapshot, and
under layers on batches `LAYERED`, a version byte, a CRC-32 of the rest, and a pickle of `_Layered`.
"""

import contextlib
import dataclasses
import functools
import pickle
import time
import zlib
from typing import Any, NamedTuple

from paceline import _core
from paceline._accelerate.base import NotKnownError
from paceline._accelerate.chain import Chain
from paceline._accelerate.recognise import recognise
from paceline._accelerate.stages import NormalizeObservation, unstack_frames
from paceline._backends.mixed.placement import view_of
from paceline._backends.native.envs import build_pool
from paceline._backends.python import copying, normalizers
from paceline._backends.python.backend import PythonBackend
from paceline._backends.python.layers import current_layers
from paceline._stored import versions
from paceline._vector.backend import Backend, ResetRequest
from paceline._vector.infos import pop_env_ids
from paceline._vector.options import PoolOptions
from paceline._versions import AutoresetMode

LAYERED = b"paceline layers\0"

#: The attributes that each layer saved, in order.
_ATTRIBUTES = {
    "NormalizeObservation": "epsilon _update_running_mean",
    "NormalizeReward": "epsilon _update_running_mean gamma discounted_reward",
    "RecordEpisodeStatistics": "episode_count episode_returns episode_lengths time_queue "
    "return_queue length_queue",
    "Monitor": "rewards total_steps episode_returns episode_lengths episode_times",
}


class _Layered(NamedTuple):
    inner: bytes
    #: The names of the layers, each after " in ".
    suffix: str = ""
    #: A pickle.
    state: bytes = b""


def as_python(backend: Backend, snapshots: list[bytes], env_ids: list[int] | None) -> list[bytes]:
    """The snapshots as those of the Python envs `env_ids`, or with `None` as start states."""
    if not any(map(_is_native, snapshots)):
        return snapshots
    if env_ids is None:
        return _as_start_states(backend, snapshots)
    return [
        backend.apply(functools.partial(_convert, own, backend.options, False), [env])[0]
        if _is_native(own)
        else own
        for own, env in zip(snapshots, env_ids, strict=True)
    ]


def _as_start_states(backend: Backend, snapshots: list[bytes]) -> list[bytes]:
    """A native state serves each kind of env that it fits, unless that has states of its own."""
    states = [own for own in snapshots if not _is_native(own)]
    examples = dict(zip(backend.kinds(), range(backend.options.num_envs), strict=True))
    served = {_core.snapshot_kind(own) for own in states}
    envs = [env for kind, env in examples.items() if kind not in served] or [0]
    for index, snapshot in enumerate(snapshots):
        refusals = []
        for env in envs if _is_native(snapshot) else ():
            try:
                states += backend.apply(
                    functools.partial(_convert, snapshot, backend.options, True), [env]
                )
            except ValueError as error:
                refusals.append(getattr(error, "env_message", f": {error}"))
        if len(refusals) == len(envs):
            raise ValueError(f"state {index}{refusals[0]}")
    return states


def _is_native(snapshot: bytes) -> bool:
    with contextlib.suppress(ValueError):  # The backend says what is wrong with a damaged one.
        return snapshot.startswith(LAYERED) or not _core.snapshot_kind(snapshot).startswith(
            "Python"
        )
    return False


def is_python(snapshot: bytes) -> bool:
    with contextlib.suppress(ValueError):
        return _core.snapshot_kind(snapshot).startswith("Python")
    return False


def _open(snapshot: bytes) -> _Layered:
    if not snapshot.startswith(LAYERED):
        return _Layered(snapshot)
    header, body = snapshot[len(LAYERED) :][:5], snapshot[len(LAYERED) + 5 :]
    if header[1:] != zlib.crc32(body).to_bytes(4, "little") or not body:
        raise ValueError("the snapshot is damaged: its checksum is wrong")
    versions.LAYERED_SNAPSHOT.check(header[0])
    return _Layered(*pickle.loads(body))


def _convert(snapshot: bytes, options: PoolOptions, as_start: bool, original: Any) -> bytes:
    """This works on a copy of the env, which it puts into the saved state and saves again."""
    saved = _open(snapshot)
    kind = _core.snapshot_kind(saved.inner) + saved.suffix
    ended, _, undelivered = _core.snapshot_flags(saved.inner)
    if saved.suffix and ended and options.autoreset_mode is AutoresetMode.SAME_STEP:
        raise ValueError("the snapshot's episode had ended, under another autoreset_mode than this")
    one = dataclasses.replace(options.for_part(1), reset_pool=0, num_threads=1)
    try:
        (env,) = copying.loads_envs(copying.dumps_envs([original]))
        python = PythonBackend([lambda: env], one)
        python.reset(ResetRequest([None], None, None))
        chain, reason, _ = recognise(env, trusting=True)
        if chain is None or reason is not None:
            raise NotKnownError(reason)
        names = [
            stage.kind.__name__.replace("WarpFrame", "TransformObservation")
            for stage in chain.stages
        ]
        if saved.suffix != "".join(f" in {name}" for name in names):
            raise NotKnownError("it has other wrappers")
        pool = build_pool([chain.base.config()], [0], one)
        slot = _core.NativeSlot(pool, 0)
        chain.push(slot)
    except (NotKnownError, TypeError) as error:
        raise ValueError(f"the snapshot is of {kind}, and this env is not: {error}") from None
    with contextlib.closing(pool):
        chain.base.restore(pool, saved.inner)
        pool.take_ready()
        result, finish = pool.rows([0]), type(chain.base).finish_batch
        pop_env_ids(result[4])
        if finish:
            finish(result, [chain.base])
        state = pickle.loads(saved.state) if saved.suffix else {}
        header = slot.header(state.get("reward"))
        chain.pull(slot)
    (observation, info), ending = view_of(result, python)
    info.update({"seeds": tuple(info["seeds"])} if "seeds" in info else {})
    info = chain.base.start_info(info) if as_start else info
    if as_start:
        (observation, info), ending = _reset_layers(env, chain, (observation, info)), None
    elif state:
        _load_layers(chain, state["layers"])
        observation, ending = state["observation"], ending and (state["final_obs"], ending[1])
        if ending or (undelivered and ended):
            (ending[1] if ending else info).update(state["episodes"])
    assert header is not None
    python.take_over([0], [header], [((observation, info), ending)])
    return _core.with_snapshot_flags(python.snapshot([0])[0], undelivered=undelivered)


def _reset_layers(env: Any, chain: Chain, view: Any) -> Any:
    """Under start states, the layers on batches were reset as if the env had returned `view`."""
    if not chain.stages:
        return view
    for stage in chain.stages:
        if stage.kind is NormalizeObservation:
            # The mean becomes the observation, from which a load then gets it back exactly.
            vars(stage.wrapper.obs_rms).update(mean=stage.wrapper.obs_rms.mean * 0, count=1e-300)
            stage.wrapper._update_running_mean = True
    layers = current_layers(env)
    return normalizers.reset_around(layers, layers.index(chain.stages[0].wrapper), view)


def _load_layers(chain: Chain, states: list[Any]) -> None:
    for stage, saved in zip(chain.stages, states, strict=True):
        name, own = stage.kind.__name__, vars(stage.wrapper)
        if name == "FrameStackObservation":
            unstack_frames(own, saved, None)
        elif name == "RecordEpisodeStatistics":
            saved, own["episode_start_time"] = saved[0], time.perf_counter() - saved[1]
        elif name.startswith("Normalize"):
            vars(own[stage.kind.moments]).update(saved[1])  # type: ignore[attr-defined]
            saved = saved[0]
        own.update(zip(_ATTRIBUTES.get(name, "").split(), saved, strict=False))
