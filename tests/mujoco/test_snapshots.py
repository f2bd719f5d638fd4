import pathlib
import pickle
import zlib

import numpy as np
import pytest
from mujoco_kit import assert_same, edited_xml, pair, play_both, reset_both, rollout

import paceline

V5 = [env_id for env_id in paceline.list_envs("mujoco") if env_id.endswith("-v5")]


def started(env_id="Hopper-v5", count=1, seed=0, **kwargs):
    envs = paceline.make_vec(env_id, count, "native", **kwargs)
    envs.reset(seed=seed)
    return envs


def change_model(envs):
    model = envs.get_attr("model")[0]
    model.body_mass[1:] *= 1.5
    model.geom_condim[:] = 3
    model.opt.timestep, model.opt.gravity[0] = 0.0025, 1.0


def masses(envs):
    return [model.body_mass.sum() for model in envs.get_attr("model")]


@pytest.mark.parametrize("env_id", V5)
def test_a_restored_env_goes_on_as_gymnasiums_does(env_id):
    ours, theirs = pair(env_id, max_episode_steps=25)
    reset_both(ours, theirs, seed=0)
    play_both(ours, theirs, 18)
    other = paceline.make_vec(env_id, 2, max_episode_steps=25)
    observations, _ = other.restore(ours.snapshot())
    assert observations.tobytes() == np.array(theirs._env_obs).tobytes()
    assert other.snapshot() == ours.snapshot()
    assert play_both(other, theirs, 27)


@pytest.mark.parametrize("looked_at", [False, True])
def test_a_snapshot_carries_changes_to_the_model_and_to_attributes(looked_at):
    source, target = started(), started(seed=9)
    plain, plain_future = source.snapshot(), rollout(source, 40)
    change_model(source)
    source.set_attr("_healthy_reward", 3.5)
    changed, changed_future = source.snapshot(), rollout(source, 40)
    if looked_at:
        target.get_attr("model")[0].dof_damping[:] = 5
    target.restore(changed)
    assert rollout(target, 40) == changed_future
    assert (masses(target), target.get_attr("_healthy_reward")) == (masses(source), (3.5,))
    target.restore(plain)
    assert rollout(target, 40) == plain_future
    assert target.get_attr("_healthy_reward") == (1.0,)


def test_a_restore_changes_no_other_envs_model():
    source, target = started(), started(count=2)
    (original,) = masses(source)
    change_model(source)
    target.restore(source.snapshot(), [1])
    assert masses(target) == [original, *masses(source)]


@pytest.mark.parametrize("reset_first", [False, True])
def test_a_pickle_carries_them_too(reset_first):
    envs = paceline.make_vec("Hopper-v5", 2, max_episode_steps=11)
    if reset_first:
        envs.reset(seed=0)
        rollout(envs, 4)
    change_model(envs)
    envs.apply(lambda env: vars(env.unwrapped).update(label="heavy", _healthy_reward=0.5), [0])
    copy = pickle.loads(pickle.dumps(envs))
    if not reset_first:
        envs.reset(seed=0)
        copy.reset(seed=0)
    assert rollout(copy, 30) == rollout(envs, 30)
    assert copy.apply(lambda env: env.unwrapped.label, [0]) == ["heavy"]
    assert copy.np_random_seed == (0, 1)


def test_a_start_state_brings_its_changes_to_the_model_for_one_episode():
    source = started("Ant-v5")
    rollout(source, 5)
    (original,), plain = masses(source), source.snapshot()
    change_model(source)
    changed, future = source.snapshot(), rollout(source, 5)
    envs = paceline.make_vec("Ant-v5", 1)
    envs.set_reset_states(changed)
    envs.reset(seed=3)
    assert rollout(envs, 5) == future
    envs = pickle.loads(pickle.dumps(envs))
    envs.set_reset_states(plain)
    envs.reset()
    assert masses(envs) == [original]


def test_a_reset_pool_leaves_each_env_its_own_model():
    envs = started(count=2, reset_pool=3, max_episode_steps=2)
    change_model(envs)
    before = masses(envs)
    firsts = {row.tobytes() for _ in range(20) for row in envs.reset()[0]}
    assert firsts == {row.tobytes() for row in started(count=3).reset(seed=0)[0]}
    assert masses(envs) == before


def test_the_time_limit_is_the_pools_own():
    source, target = started("Swimmer-v5"), started("Swimmer-v5", max_episode_steps=5)
    rollout(source, 4)
    target.restore(source.snapshot())
    assert target.step(np.zeros((1, 2)))[3].all()


def test_a_snapshot_of_another_model_is_refused(tmp_path):
    snapshot = started().snapshot()
    same = edited_xml(tmp_path, "hopper.xml", ("<worldbody>", "<worldbody> <!-- A copy. -->"))
    started(xml_file=same).restore(snapshot)
    other = started(xml_file=edited_xml(tmp_path, "hopper.xml", ('solref=".02', 'solref=".03')))
    before = other.snapshot()
    for load in (other.restore, other.set_reset_states):
        with pytest.raises(ValueError, match=r"Hopper-v5 with model \w+.*Hopper-v5 with model \w+"):
            load(snapshot)
    assert other.snapshot() == before


def test_a_model_is_known_by_what_it_compiles_to(tmp_path):
    respelt = [
        ("<mujoco", "\ufeff<mujoco"),
        ('gear="200.0"', "gear='2e2'"),
        ("0.8 0.6 .4", "0 1 0"),
    ]
    started(xml_file=edited_xml(tmp_path, "hopper.xml", *respelt)).restore(started().snapshot())

    def with_leg(attributes):
        leg = f'<body name="leg"><joint/><geom size=".1" pos=".2 0 0" {attributes}/></body>'
        (tmp_path / "leg.xml").write_text(f"<mujoco><worldbody>{leg}</worldbody></mujoco>")
        asset = '<asset><model name="m" file="leg.xml"/></asset><worldbody>'
        attached = '<body><attach model="m" body="leg" prefix="m"/></body></worldbody>'
        edits = ("<worldbody>", asset), ("</worldbody>", attached)
        return started(xml_file=edited_xml(tmp_path, "hopper.xml", *edits))

    snapshot = with_leg("").snapshot()
    with_leg("").restore(snapshot)
    for attributes in ('density="1001"', 'friction="0.9"', 'condim="6"'):
        with pytest.raises(ValueError, match="with model"):
            with_leg(attributes).restore(snapshot)


@pytest.mark.parametrize("source", [["Walker2d-v5", "HalfCheetah-v5"], ["HalfCheetah-v5"]])
@pytest.mark.parametrize("others", [[], ["Walker2d-v5"], ["Walker2d-v4", "HalfCheetah-v4"]])
def test_a_final_info_loads_whatever_else_is_in_either_pool(source, others):
    options = {"autoreset_mode": "SameStep", "max_episode_steps": 1}
    envs, alone = (
        started(source, **options),
        started("HalfCheetah-v5", seed=len(source) - 1, **options),
    )
    envs.send(np.ones((len(source), 6), np.float32))
    target = paceline.make_vec(["HalfCheetah-v5", *others], batch_size=1, **options)
    target.restore(envs.snapshot([len(source) - 1]), [0])
    alone.send(np.ones((1, 6), np.float32))
    assert_same(target.recv(), alone.recv())


@pytest.mark.parametrize("release", ["3.2.7", "4.2.0"])
def test_a_saved_snapshot_opens_under_any_mujoco(release):
    """Each was taken after `change_model` and `rollout(envs, 5)` in `started()`."""
    path = pathlib.Path(__file__).with_name(f"hopper-mujoco-{release}.v1.zlib")
    envs, expected = started(seed=5), started()
    change_model(expected)
    rollout(expected, 5)
    envs.restore(zlib.decompress(path.read_bytes()))
    assert masses(envs) == pytest.approx(masses(expected))
    action = np.full((1, 3), 0.3)
    assert envs.step(action)[0] == pytest.approx(expected.step(action)[0], abs=1e-6)
    assert envs.reset()[0].tobytes() == expected.reset()[0].tobytes()
