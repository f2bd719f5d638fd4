import gc
import runpy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from trainer_kit import assert_counted, counting
from wrapper_kit import MODES, dice, paceline_sync

import paceline
from paceline.adapters import to_torchrl

torch = pytest.importorskip("torch")
pytest.importorskip("torchrl")
from tensordict.nn import TensorDictModule  # noqa: E402
from torchrl import collectors  # noqa: E402
from torchrl.envs import StepCounter, TransformedEnv  # noqa: E402
from torchrl.envs.utils import check_env_specs  # noqa: E402
from torchrl.modules import ProbabilisticActor, ValueOperator  # noqa: E402
from torchrl.objectives import ClipPPOLoss  # noqa: E402
from torchrl.objectives.value import GAE  # noqa: E402

# Older releases of TorchRL have only the second name.
Collector = getattr(collectors, "Collector", None) or collectors.SyncDataCollector

pytestmark = pytest.mark.usefixtures("one_torch_thread")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def assert_data_counted(data, key, *kinds):
    data = data.transpose(0, 1).cpu()
    after = data["next"]
    timed_out = after["truncated"] & ~after["terminated"]
    assert_counted(data[key], after[key], after["terminated"], timed_out, *kinds)
    assert (after["reward"] == 1).all()
    assert torch.equal(after["done"], after["terminated"] | after["truncated"])


def in_a_dict(env):
    space = Dict(inner=Dict(count=env.observation_space), other=Discrete(2))
    return gymnasium.wrappers.TransformObservation(
        env, lambda o: {"inner": {"count": o}, "other": 1}, space
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("nested", [False, True])
def test_a_collector_and_a_rollout_hold_the_true_transitions(device, mode, nested):
    options, key = ({"wrap": in_a_dict}, ("inner", "count")) if nested else ({}, "observation")
    env = to_torchrl(counting(mode, **options), device)
    assert_data_counted(env.rollout(20, break_when_any_done=False), key)
    collector = Collector(env, None, frames_per_batch=15, total_frames=60)
    assert_data_counted(torch.cat([batch.clone() for batch in collector], dim=1), key)
    collector.shutdown()
    assert env.vector_env.closed


def test_a_transform_can_end_episodes_itself():
    env = TransformedEnv(to_torchrl(counting("SameStep")), StepCounter(3))
    data = env.rollout(20, break_when_any_done=False)
    assert_data_counted(data, "observation", [(3, 3), (9, 3), (2, 2)])


def test_a_rollout_until_all_are_done_stops_each_env_at_its_first_end():
    env = to_torchrl(counting("SameStep"))
    for _ in range(2):
        data = env.rollout(20, break_when_any_done=False, break_when_all_done=True)
        assert data["next", "observation"][..., 0].tolist() == [
            [1, 2, 3, 3],
            [1, 2, 3, 4],
            [1, 2, 2, 2],
        ]


@pytest.mark.parametrize(
    "space",
    [
        Discrete(3, start=2),
        Box(0, 255, (2, 3), np.uint8),
        Dict(
            a=Tuple([Box(-np.inf, np.inf), MultiDiscrete([2, 4])]), b=MultiBinary(2), c=Discrete(4)
        ),
    ],
)
def test_the_specs_describe_the_data(space):
    check_env_specs(to_torchrl(dice(paceline_sync, "SameStep", 3, space, space)))


def test_a_seed_gives_the_vector_envs_episode():
    env = to_torchrl(paceline.make_vec("CartPole-v1", 3))
    expected = paceline.make_vec("CartPole-v1", 3).reset(seed=4)[0]
    for _ in range(2):
        env.set_seed(4)
        assert np.array_equal(env.rollout(100)["observation"][:, 0], expected)


def test_a_torch_simulator_plugs_in(request):
    example = runpy.run_path(str(request.config.rootpath / "examples" / "torch_simulator.py"))
    parts = example["PointMasses"](4, "cpu"), example["ReachGoal"](4, "cpu")
    options = {"autoreset_mode": "SameStep", "compact_final_obs": True, "max_episode_steps": 2}
    env = to_torchrl(paceline.SimulatorVectorEnv(*parts, **options))
    env.set_seed(0)
    data = env.rollout(6, break_when_any_done=False)
    before, after = data["observation"][..., 2:], data["next", "observation"][..., 2:]
    torch.testing.assert_close(after, 0.9 * before + 0.02 * data["action"])
    assert not before[:, ::2].any()


def test_ppo_learns_cartpole():
    torch.manual_seed(0)
    envs = paceline.wrappers.RecordEpisodeStatistics(paceline.make_vec("CartPole-v1", 32), 30)
    env, nn = to_torchrl(envs), torch.nn
    env.set_seed(0)
    policy, value = (nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, n)) for n in (2, 1))
    actor = ProbabilisticActor(
        TensorDictModule(policy, ["observation"], ["logits"]),
        in_keys=["logits"],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    critic = ValueOperator(value, ["observation"])
    advantage = GAE(gamma=0.98, lmbda=0.8, value_network=critic, average_gae=True)
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False)
    optimizer = torch.optim.Adam(loss.parameters(), 1e-2)
    scores = []
    for batch in Collector(env, actor, frames_per_batch=1024, total_frames=1024 * 30):
        scores.append(np.mean(envs.return_queue))
        with torch.no_grad():
            advantage(batch)
        for _ in range(8):
            losses = loss(batch.reshape(-1))
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            optimizer.step()
    # Random play scores about 22. The course of a run differs between processors.
    assert scores[0] < 40 and max(scores) > 100


@pytest.mark.parametrize("mode", MODES)
def test_true_scores_and_chosen_infos_are_passed_on(mode):
    pytest.importorskip("ale_py")
    envs = paceline.make_vec("ALE/Breakout-v5", 2, autoreset_mode=mode, max_episode_steps=4)
    env = to_torchrl(envs, info_keys=["episode_frame_number"])
    check_env_specs(env)
    data = env.rollout(8, break_when_any_done=False)
    assert data["next", "episode", "l"][0, :, 0].tolist() == [0, 0, 0, 4] * 2
    assert not data["episode", "l"].any()
    assert ((data["next", "episode_frame_number"] - data["episode_frame_number"]) == 4).all()


def test_dropping_the_adapter_leaves_the_pool_open():
    envs = paceline.make_vec("CartPole-v1", 2)
    to_torchrl(envs).rollout(2)
    gc.collect()
    assert not envs.closed
