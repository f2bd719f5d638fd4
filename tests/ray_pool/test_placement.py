"""Where Ray puts the actors, and what it does to the objects that travel to them."""

import time

import gymnasium
import pytest
from comparison import assert_same

import paceline
from paceline._backends.ray import placement

FREE = {"num_shards": 2, "actor_options": {"num_cpus": 0}}


def wait_for(condition):
    """Ray learns of a change in its resources a moment later."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_default_shard_count_is_what_fits_on_each_node(ray):
    def default(cores):
        options, shards = placement.place(ray, {}, cores, None, 8)
        return options["num_cpus"], shards

    wait_for(lambda: default(1) == (1, 2))
    assert default(2) == (0, 1)  # The cluster has two CPUs, but no node has.
    group = ray.util.placement_group([{"CPU": 1}])
    try:
        wait_for(lambda: default(1) == (1, 1))
    finally:
        ray.util.remove_placement_group(group)


def test_actors_stay_in_the_callers_placement_group(ray):
    def trial():
        # The task holds the group's only CPU, as a Tune trial may.
        with paceline.make_vec("CartPole-v1", 2, "ray", start_timeout=60) as envs:
            envs.reset(seed=0)
            where = envs.actors[0].__ray_call__.remote(
                lambda _: ray.get_runtime_context().get_placement_group_id()
            )
            return envs.num_shards, ray.get(where)

    group = ray.util.placement_group([{"CPU": 1}])
    inside = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(
        group, placement_group_capture_child_tasks=True
    )
    try:
        found = ray.get(ray.remote(trial).options(scheduling_strategy=inside).remote())
    finally:
        ray.util.remove_placement_group(group)
    assert found == (1, group.id.hex())


def test_a_reference_in_a_factory_and_a_passing_outage(ray, monkeypatch):
    gravity = ray.put(1.62)

    def make():
        return gymnasium.make("Pendulum-v1", g=ray.get(gravity))

    local = paceline.SyncVectorEnv([make] * 2)
    with paceline.RayVectorEnv([make] * 2, **FREE, thread_affinity_offset=0) as envs:
        assert envs.get_attr("g") == (1.62, 1.62)
        assert_same(envs.reset(seed=0), local.reset(seed=0))
        outages, get = [ray.exceptions.ActorUnavailableError("out of reach", None)], ray.get

        def get_after_an_outage(reference):
            if outages:
                raise outages.pop()
            return get(reference)

        monkeypatch.setattr(ray, "get", get_after_an_outage)
        for _ in range(2):  # The step that is sent again must not be taken again.
            assert_same(envs.step([[1.0], [0.5]]), local.step([[1.0], [0.5]]))
        assert not outages


def test_shards_cannot_be_told_to_share_an_actor(ray):
    with pytest.raises(ValueError, match="get_if_exists"):
        paceline.make_vec("CartPole-v1", 2, "ray", actor_options={"name": "a", "get_if_exists": 1})
