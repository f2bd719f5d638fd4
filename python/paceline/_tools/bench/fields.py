"""Who races whom: for a native env, and for a Python env with a choice of backends."""

import functools
from typing import Any

from paceline._backends.python.vector_envs import AsyncVectorEnv, SyncVectorEnv
from paceline._families.tools import TOOLS
from paceline._make import ids as _ids
from paceline._make.registry import make_vec
from paceline._make.vectorize import vectorize
from paceline._tools import keywords
from paceline._tools.bench.contenders import Contender, Factory, half, python_contenders
from paceline._tools.bench.contest import Field, Report, Settings
from paceline._tools.bench.limit import bare_loop

#: A less simple backend has to be this much faster to be worth recommending.
WORTHWHILE = 1.1
VECTORIZE = "paceline vectorize"


def native_field(env_id: str, kwargs: dict[str, Any]) -> Field:
    family, spec = _ids.require_native(env_id)
    kwargs, options = keywords.split(kwargs)
    config = family.config(spec, dict(kwargs))

    def make(num_envs: int, cores: int) -> Any:
        return make_vec(env_id, num_envs, "native", {**options, "num_threads": cores}, **kwargs)

    ours, peers = [Contender("paceline", make)], TOOLS[family.name].peers(spec, kwargs)
    return Field(env_id, config.action_space, ours, peers, {}, config.frames_per_step)


def backends(settings: Settings) -> dict[str, dict[str, Any]]:
    """The name and `AsyncVectorEnv` options of each way to run Python envs, simplest first."""
    most = min(settings.num_threads, settings.num_envs)
    choices: dict[str, dict[str, Any]] = {"paceline sync": {}}
    for workers in sorted({most // 4, most // 2, most} - {0, 1}):
        choices[f"paceline, {workers} workers"] = {"num_workers": workers}
    if most > 1:
        choices[f"paceline, {most} threads"] = {"num_workers": most, "threads": True}
        choices["paceline send/recv"] = {"num_workers": most, "batch_size": half(settings.num_envs)}
    return choices


def python_field(label: str, factory: Factory, settings: Settings, **pool_options: Any) -> Field:
    env = factory()
    env.close()

    def make(options: dict[str, Any], num_envs: int, cores: int) -> Any:
        vector_env = AsyncVectorEnv if options else SyncVectorEnv
        return vector_env([factory] * num_envs, **options, **pool_options)

    ours = [
        Contender(name, functools.partial(make, options), "batch_size" in options, 0.01)
        for name, options in backends(settings).items()
    ]
    limits: dict[str, Any] = {"bare loops": functools.partial(bare_loop, factory)}
    return Field(label, env.action_space, ours, python_contenders(factory), limits)


def add_vectorize(field: Field, factory: Factory, pool_options: dict[str, Any]) -> str:
    """Race `vectorize` too, and return its explanation.

    If it does not know the env, it is one of the backends that are in the race already.
    """

    def make(num_envs: int, cores: int) -> Any:
        return vectorize([factory] * num_envs, **{"num_threads": cores, **pool_options})

    with make(1, 1) as envs:
        if envs.backend == "native":
            field.ours.append(Contender(VECTORIZE, make))
        return envs.explain().splitlines()[0]


def recommend(report: Report, settings: Settings) -> Report:
    """The simplest backend that no other beats by much."""
    choices, results = backends(settings), report["results"]
    fastest = max(results[name]["steps_per_second"] for name in choices)
    if VECTORIZE in results and results[VECTORIZE]["steps_per_second"] > fastest * WORTHWHILE:
        return {
            "name": VECTORIZE,
            "backend": "native",
            "num_workers": 0,
            "batch_size": settings.num_envs,
            "code": f"paceline.vectorize([factory] * {settings.num_envs})",
        }
    name = next(n for n in choices if results[n]["steps_per_second"] * WORTHWHILE >= fastest)
    options = choices[name]
    given = "".join(f", {key}={value}" for key, value in options.items())
    constructor = "AsyncVectorEnv" if options else "SyncVectorEnv"
    return {
        "name": name,
        "backend": "threads" if "threads" in options else "async" if options else "sync",
        "num_workers": options.get("num_workers", 1),
        "batch_size": options.get("batch_size", settings.num_envs),
        "code": f"paceline.{constructor}([factory] * {settings.num_envs}{given})",
    }
