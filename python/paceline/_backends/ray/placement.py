"""How many actors a pool gets, and with which of Ray's options."""

from collections.abc import Mapping
from typing import Any

#: Each of these could start an actor anew, run its calls out of order, or share it.
_REFUSED = ("max_restarts", "max_task_retries", "max_concurrency", "get_if_exists")


def check_actor_options(given: Any) -> dict[str, Any]:
    own = given or {}
    if not isinstance(own, Mapping):
        raise TypeError(f"actor_options must be a dict of options of Ray's actors, got {own!r}")
    for name in _REFUSED:
        if name in own and (name != "get_if_exists" or own[name]):
            raise ValueError(f"with actor_options[{name!r}], a shard could lose its place")
    return dict(own)


def place(
    ray: Any, own: dict[str, Any], cores: int, shards: int | None, num_envs: int
) -> tuple[dict[str, Any], int]:
    """The options of each actor, and their number: by default, as many as fit right now."""
    group = _placement_group(ray, own)
    options = {
        "num_cpus": cores,
        # Any strategy would take the actors out of the caller's placement group.
        "scheduling_strategy": None if group else "SPREAD",
        # A record of every step would slow the steps, and crowd the user's tasks out of Ray's log.
        "enable_task_events": False,
        **own,
    }
    if shards is not None:
        return options, shards
    needs = {
        "CPU": options["num_cpus"] or cores,
        "GPU": options.get("num_gpus"),
        "memory": options.get("memory"),
        **(options.get("resources") or {}),
    }
    suffix = f"_group_{group.id.hex()}" if group else ""
    fitting = sum(
        min(int(free.get(name + suffix, 0) / need) for name, need in needs.items() if need)
        for free in ray._private.state.available_resources_per_node().values()
    )
    if not fitting and "num_cpus" not in own:
        options["num_cpus"] = 0  # The caller holds every CPU, and lends its own.
    return options, max(1, min(fitting, num_envs))


def _placement_group(ray: Any, own: dict[str, Any]) -> Any:
    """The group that the actors will be scheduled in, if any."""
    if own.get("scheduling_strategy") is not None:
        return getattr(own["scheduling_strategy"], "placement_group", None)
    inherited = ray.get_runtime_context().should_capture_child_tasks_in_placement_group
    return ray.util.get_current_placement_group() if inherited else None
