"""`paceline.vectorize`, and the pool that it returns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium
from gymnasium.vector.utils import batch_space

from paceline._accelerate.plan import Plan, build_envs, close_envs
from paceline._backends.python.factories import check_factories
from paceline._backends.python.options import WORKER_KEYWORDS, WorkerOptions
from paceline._vector import arguments
from paceline._vector.env import VectorEnv
from paceline._vector.options import POOL_KEYWORDS, PoolOptions, split_options

Factory = Callable[[], gymnasium.Env[Any, Any]]


# skrl recognises a gymnasium env by its direct bases.
class VectorizedEnv(VectorEnv, gymnasium.vector.VectorEnv):
    """The pool that `vectorize` returns. It takes the same arguments."""

    __module__ = "paceline"

    def __init__(self, env_fns: Iterable[Factory], *, require_native: bool = False, **options: Any):
        if callable(env_fns) or not isinstance(env_fns, Iterable) or isinstance(env_fns, str):
            raise TypeError(
                f"env_fns must be a list of functions that each make an env: {env_fns!r}"
            )
        factories = list(env_fns)
        arguments.check_keywords(options, [*POOL_KEYWORDS, *WORKER_KEYWORDS], "vectorize")
        pool_options, workers = split_options(options, len(factories))
        if workers.get("worker") is not None:
            raise ValueError("a custom worker function needs AsyncVectorEnv")
        WorkerOptions.parse(workers, pool_options)
        self._open(
            factories, pool_options, workers, arguments.flag("require_native", require_native)
        )

    def _open(
        self,
        factories: Sequence[Factory],
        options: PoolOptions,
        workers: dict[str, Any],
        require_native: bool,
    ) -> None:
        check_factories(factories, options)
        self.env_fns, self._workers = factories, workers
        built = build_envs(factories)
        try:
            plan = Plan(built, options, workers)
            self._explanation = plan.explain()
            if require_native and plan.reasons:
                raise ValueError(f"require_native=True, but:\n{self._explanation}")
            backend = plan.build()
        except BaseException:
            close_envs(built)
            raise
        VectorEnv.__init__(self, backend)
        #: The factories' objects. Only those of a "sync" pool are the envs that step.
        self._built = built
        # A factory may have seeded these very objects, and a program may sample from them.
        self.single_action_space = built[0].action_space
        if options.lockstep:
            self.action_space = batch_space(self.single_action_space, options.num_envs)

    @property
    def envs(self) -> list[Any]:
        """The envs themselves, if all run as Python objects in this process."""
        if self.backend != "sync":
            raise AttributeError(
                "the envs of this pool are not all Python objects of this process. Use call(), "
                "get_attr() and set_attr(), or paceline.SyncVectorEnv."
            )
        return self.apply(lambda env: env)

    def explain(self) -> str:
        """Say where each env runs, and for a Python env the first layer that was not known.

        Returns:
            A few lines of text, for people to read.

        Example:
            >>> envs = paceline.vectorize([lambda: gymnasium.make("Taxi-v4")] * 2)
            >>> print(envs.explain())
            envs 0-1: Python, because TaxiEnv is not known.
            The Python envs run in this process, because their steps are cheap.
        """
        return self._explanation

    def _describe_envs(self) -> Any:
        return list(self.env_fns), self._workers

    def _rebuild(self, envs: Any, options: PoolOptions) -> None:
        self._open(envs[0], options, envs[1], require_native=False)


def vectorize(
    env_fns: Iterable[Factory], *, require_native: bool = False, **pool_options: Any
) -> VectorizedEnv:
    """Run the envs that `env_fns` make, with their data, in the fastest way that is known.

    Each factory is called once. An env whose base env and wrappers are all known runs natively,
    and any other runs as the Python object that it is. `explain()` on the result says which.

    Args:
        env_fns: Functions that each make one env, as for gymnasium's `SyncVectorEnv`.
        require_native: Raise a `ValueError` with the explanation if any env would run in Python.
        **pool_options: The keywords of `SyncVectorEnv` and of `AsyncVectorEnv`. `num_workers=0`
            keeps Python envs in this process, and a higher number puts them in forked workers.

    Returns:
        The vector env.

    Example:
        >>> def make_env():
        ...     return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
        >>> envs = paceline.vectorize([make_env] * 8)
        >>> envs.backend
        'native'
    """
    return VectorizedEnv(env_fns, require_native=require_native, **pool_options)
