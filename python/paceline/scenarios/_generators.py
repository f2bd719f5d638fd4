"""From lists of tasks and their options to scenarios."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.family import NotNativeError, families
from paceline._backends.python.options import WORKER_KEYWORDS
from paceline._make import ids
from paceline._vector import arguments
from paceline._vector.options import POOL_KEYWORDS
from paceline.scenarios._streams import Experience, Plan, Scenario, name_of

Wrapper = Callable[[Any], Any]
Wrappers = Sequence[Wrapper] | Mapping[str, Sequence[Wrapper]] | None

_POOL_OPTIONS = ("autoreset_mode", "batch_size", "copy", "record_episode_statistics", "reset_pool")
_PYTHON_MODES = [None, "sync", "async"]


def gym_scenario(
    env_ids: Any = None,
    num_experiences: int | None = None,
    num_envs: int = 1,
    *,
    sample: int | None = None,
    seed: int | None = None,
    eval_env_ids: Any = None,
    num_eval_envs: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    eval_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers = None,
    vector_wrappers: Wrappers = None,
    vectorization_mode: str | None = None,
    vector_kwargs: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Scenario:
    """A sequence of tasks to train on, and a set to evaluate on.

    `env_kwargs`, `eval_kwargs`, `wrappers` and `vector_wrappers` are each either for all tasks or
    a dict by task id.

    Args:
        env_ids: The tasks: ids, specs, functions that make an env, or envs, which are copied. A
            dict gives them names of your own.
        num_experiences: The length of the training stream. The tasks are cut or cycled to it.
        num_envs: How many envs each experience runs.
        sample: Draw this many different tasks from `env_ids`, or without those, from the ids in
            gymnasium's registry that can be made here.
        seed: The seed of that draw.
        eval_env_ids: The tasks to evaluate on. The default is each task of the training stream.
        num_eval_envs: `num_envs` for evaluation, if it differs.
        env_kwargs: Keywords for the envs, on top of `kwargs`.
        eval_kwargs: Further keywords for the envs of the evaluation stream.
        wrappers: Functions that wrap each single env, which then runs in Python.
        vector_wrappers: Functions that wrap the vector env.
        vectorization_mode: As for `make_vec`.
        vector_kwargs: As for `make_vec`.
        **kwargs: Keywords for every env.

    Returns:
        The two streams of experiences.

    Example:
        >>> tasks = ["CartPole-v1", "Acrobot-v1"]
        >>> scenario = paceline.scenarios.gym_scenario(tasks, num_experiences=3, num_envs=8)
        >>> [(experience.env_id, experience.task_label) for experience in scenario.train]
        [('CartPole-v1', 0), ('Acrobot-v1', 1), ('CartPole-v1', 0)]
    """
    num_envs = arguments.integer("num_envs", num_envs, 1)
    if num_eval_envs is not None:
        num_eval_envs = arguments.integer("num_eval_envs", num_eval_envs, 1)
    if env_ids is None and sample is None:
        raise ValueError("give env_ids, or sample=N to draw N tasks from the registry")
    offered = _registry_tasks() if env_ids is None else _tasks("env_ids", env_ids)
    train = offered
    if sample is not None:
        train = _draw(offered, sample, seed, _can_be_made if env_ids is None else None)
    if num_experiences is not None:
        length = arguments.integer("num_experiences", num_experiences, 1)
        train = list(itertools.islice(itertools.cycle(train), length))
    evaluate = _distinct(train) if eval_env_ids is None else _tasks("eval_env_ids", eval_env_ids)
    labels = _distinct(train + evaluate)

    names = {task.name for task in offered + evaluate}
    own = _keywords_by_id("env_kwargs", env_kwargs, names)
    for_eval = _keywords_by_id("eval_kwargs", eval_kwargs, names)
    inner = _wrappers_by_id("wrappers", wrappers, names)
    outer = _wrappers_by_id("vector_wrappers", vector_wrappers, names)
    mode = getattr(vectorization_mode, "value", vectorization_mode)

    def stream(tasks: list[_Task], count: int, extra: Mapping[str, Any]) -> tuple[Experience, ...]:
        experiences = []
        for index, task in enumerate(tasks):
            name = task.name
            keywords = {**kwargs, **own[name], **extra.get(name, {})}
            # A function or an env, unlike an id, does not say which keywords are its own.
            options = {key: keywords.pop(key) for key in _POOL_OPTIONS if key in keywords}
            options |= vector_kwargs or {}
            plan = Plan(task.source, count, mode, options, keywords, inner[name], outer[name])
            _check(name, plan)
            experiences.append(Experience(name, labels.index(task), index, plan))
        return tuple(experiences)

    return Scenario(
        stream(train, num_envs, {}), stream(evaluate, num_eval_envs or num_envs, for_eval)
    )


def atari_scenario(
    env_ids: Any = None,
    num_experiences: int | None = None,
    num_envs: int = 1,
    *,
    stack_num: int = 4,
    scale_obs: bool = False,
    episodic_life: bool = False,
    use_fire_reset: bool = True,
    reward_clipping: bool = True,
    full_action_space: bool = True,
    **options: Any,
) -> Scenario:
    """A `gym_scenario` of native Atari games, preprocessed as `AtariVectorEnv` does it.

    Evaluation plays whole games for their unclipped score, unless `eval_kwargs` says otherwise.

    Args:
        env_ids: The games' ids. Without them, `sample` draws from every "ALE/*-v5".
        num_experiences: The length of the training stream.
        num_envs: How many envs each experience runs.
        stack_num: How many frames an observation holds.
        scale_obs: Give observations as float32 from 0 to 1.
        episodic_life: End a training episode when a life is lost.
        use_fire_reset: Press FIRE at the start of an episode.
        reward_clipping: Clip training rewards to [-1, 1].
        full_action_space: Give every game all 18 actions, so that one policy fits them all.
        **options: The other arguments of `gym_scenario`, such as `vector_wrappers`, and the other
            keywords of `AtariVectorEnv`.

    Returns:
        The two streams of experiences.
    """
    arguments.choice("preprocessing", options.pop("preprocessing", "ale"), ["ale"])
    if extra := options.pop("wrappers", None):
        if options.setdefault("vector_wrappers", extra) is not extra:
            raise TypeError("here wrappers is another name for vector_wrappers; give only one")
        for wrapper in extra if isinstance(extra, Sequence) else [extra]:
            if isinstance(wrapper, type) and issubclass(wrapper, gymnasium.Wrapper):
                raise TypeError("native envs take no single-env wrappers; pass vector_wrappers")
    if env_ids is None and options.get("sample") is not None:
        games = [env_id for env_id in families()["atari"].specs() if env_id.endswith("-v5")]
        env_ids = sorted(env_id for env_id in games if env_id.startswith("ALE/"))
    evaluated = options.get("eval_env_ids")
    given = [_tasks("env_ids", tasks) for tasks in (env_ids, evaluated) if tasks is not None]
    for task in itertools.chain(*given):
        if ids.require_native(task.source)[0].name != "atari":
            raise ValueError(f"{task.name} is not an Atari game")
    names = {task.name for task in itertools.chain(*given)}
    for_eval = _keywords_by_id("eval_kwargs", options.pop("eval_kwargs", None), names)
    whole_games = {"episodic_life": False, "life_loss_info": False, "reward_clipping": False}
    return gym_scenario(
        env_ids,
        num_experiences,
        num_envs,
        eval_kwargs={name: {**whole_games, **for_eval[name]} for name in names},
        vectorization_mode="native",
        preprocessing="ale",
        stack_num=stack_num,
        scale_obs=scale_obs,
        episodic_life=episodic_life,
        use_fire_reset=use_fire_reset,
        reward_clipping=reward_clipping,
        full_action_space=full_action_space,
        **options,
    )


@dataclasses.dataclass(frozen=True)
class _Task:
    name: str
    source: Any


def _tasks(argument: str, given: Any) -> list[_Task]:
    if isinstance(given, Mapping):
        for source in given.values():
            name_of(source)  # It refuses what is not a task.
        tasks = [_Task(name, source) for name, source in given.items()]
    else:
        several = isinstance(given, Iterable) and not isinstance(given, str)
        tasks = [_Task(name_of(source), source) for source in (given if several else [given])]
    if not tasks:
        raise ValueError(f"{argument} needs at least one task")
    return tasks


def _distinct(tasks: list[_Task]) -> list[_Task]:
    found: list[_Task] = []
    for task in tasks:
        if task not in found:
            found.append(task)
    return found


def _registry_tasks() -> list[_Task]:
    return [_Task(env_id, env_id) for env_id in sorted(gymnasium.registry)]


def _can_be_made(task: _Task) -> bool:
    """The registry also lists envs that are withdrawn, or whose packages are missing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            gymnasium.make(task.source).close()
    except Exception:
        return False
    return True


def _draw(
    tasks: list[_Task], count: int, seed: int | None, usable: Callable[[_Task], bool] | None
) -> list[_Task]:
    tasks, count = _distinct(tasks), arguments.integer("sample", count, 1)
    shuffled = (tasks[index] for index in np.random.default_rng(seed).permutation(len(tasks)))
    drawn = list(itertools.islice(filter(usable, shuffled), count))
    if len(drawn) < count:
        raise ValueError(f"sample={count} is more than the {len(drawn)} different tasks there are")
    return drawn


def _check_ids(argument: str, given: Iterable[str], names: set[str]) -> None:
    for name in given:
        if name not in names:
            hint = arguments.suggestion(name, names)
            raise ValueError(f"{argument} names {name!r}, which is not among the tasks. {hint}")


def _keywords_by_id(argument: str, given: Any, names: set[str]) -> dict[str, dict[str, Any]]:
    given = given or {}
    if not isinstance(given, Mapping):
        raise TypeError(f"{argument} is a dict of keywords, or of such dicts by id, got {given!r}")
    # No keyword can look like "CartPole-v1", so such a key is an id, if perhaps a mistyped one.
    if not any(key in names or not key.isidentifier() for key in given):
        return {name: dict(given) for name in names}
    _check_ids(argument, given, names)
    return {name: dict(given.get(name, {})) for name in names}


def _wrappers_by_id(argument: str, given: Any, names: set[str]) -> dict[str, list[Wrapper]]:
    if not isinstance(given, Mapping):
        given = dict.fromkeys(names, given)
    _check_ids(argument, given, names)
    lists = {name: given.get(name) or [] for name in names}
    return {name: [entry] if callable(entry) else list(entry) for name, entry in lists.items()}


def _check(name: str, plan: Plan) -> None:
    """Find now the mistakes that would otherwise show hours into a run."""
    arguments.autoreset_mode(plan.vector_kwargs.get("autoreset_mode", "NextStep"))
    arguments.integer("batch_size", plan.vector_kwargs.get("batch_size") or 1, 1, plan.num_envs)
    if isinstance(plan.source, (str, EnvSpec)):
        native = ids.find_native(plan.source)
        if native is None:
            ids.find_registered(plan.source)
        elif not plan.wrappers and plan.vectorization_mode in (None, "native"):
            for_pool = {*POOL_KEYWORDS, *WORKER_KEYWORDS}
            own = {key: value for key, value in plan.kwargs.items() if key not in for_pool}
            try:
                native[0].config(native[1], own)
            except NotNativeError:  # Without a mode, `make_vec` gives Python envs instead.
                if plan.vectorization_mode == "native":
                    raise
        return
    arguments.choice(f"vectorization_mode for {name}", plan.vectorization_mode, _PYTHON_MODES)
    if isinstance(plan.source, gymnasium.Env) and plan.kwargs:
        raise ValueError(f"{name} is an env already, so it cannot take {', '.join(plan.kwargs)}")
