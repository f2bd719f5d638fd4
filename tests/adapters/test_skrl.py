import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from gymnasium.wrappers import TransformObservation
from trainer_kit import KINDS, assert_counted, counting
from wrapper_kit import MODES, dice, gymnasium_sync, paceline_sync

import paceline
from paceline.adapters import to_skrl

torch = pytest.importorskip("torch")
skrl = pytest.importorskip("skrl")
from skrl.agents.torch.dqn import DQN  # noqa: E402
from skrl.agents.torch.ppo import PPO  # noqa: E402
from skrl.envs.wrappers.torch import wrap_env  # noqa: E402
from skrl.memories.torch import RandomMemory  # noqa: E402
from skrl.models.torch import CategoricalMixin, DeterministicMixin, Model  # noqa: E402
from skrl.trainers.torch import SequentialTrainer, StepTrainer  # noqa: E402
from skrl.utils import set_seed  # noqa: E402

pytestmark = pytest.mark.usefixtures("one_torch_thread")
QUIET = {"experiment": {"write_interval": 0, "checkpoint_interval": 0}}


def spaces_of(env):
    return {
        "observation_space": env.observation_space,
        "action_space": env.action_space,
        "device": "cpu",
    }


def network(mixin, env, outputs):
    class Network(mixin, Model):
        def __init__(self):
            Model.__init__(self, **spaces_of(env))
            mixin.__init__(self)
            nn = torch.nn
            self.layers = nn.Sequential(
                nn.Linear(self.num_observations, 64), nn.Tanh(), nn.Linear(64, outputs)
            )

        def compute(self, inputs, role):
            return self.layers(inputs["observations"]), {}

    return Network()


def dqn(env, steps, count):
    models = {
        role: network(DeterministicMixin, env, 2) for role in ("q_network", "target_q_network")
    }
    memory = RandomMemory(memory_size=steps, num_envs=count, device="cpu")
    cfg = {"batch_size": 4, "learning_starts": 8, **QUIET}
    return DQN(models=models, memory=memory, cfg=cfg, **spaces_of(env))


def trainer(kind, env, agents, steps, **options):
    cfg = {
        "timesteps": steps,
        "headless": True,
        "disable_progressbar": True,
        "close_environment_at_exit": False,
    }
    return kind(env=env, agents=agents, cfg=cfg, **options)


def assert_memory_counted(agent, kinds):
    names = ("observations", "next_observations", "terminated")
    assert_counted(*map(agent.memory.get_tensor_by_name, names), None, kinds)
    assert (agent.memory.get_tensor_by_name("rewards") == 1).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kinds", [KINDS, KINDS[:1], KINDS[1:2]])
def test_the_memory_holds_the_true_transitions(mode, kinds):
    env = to_skrl(counting(mode, kinds), "cpu")
    agent = dqn(env, 20, len(kinds))
    trainer(SequentialTrainer, env, agent, 20).train()
    assert_memory_counted(agent, kinds)


def test_simultaneous_agents_each_get_their_own_envs():
    env = to_skrl(counting("SameStep"), "cpu")
    agents = [dqn(env, 20, 1), dqn(env, 20, 2)]
    trainer(SequentialTrainer, env, agents, 20, scopes=[1, 2]).train()
    assert_memory_counted(agents[0], KINDS[:1])
    assert_memory_counted(agents[1], KINDS[1:])


def test_the_step_trainer_too():
    env = to_skrl(counting("SameStep"), "cpu")
    agent = dqn(env, 20, 3)
    stepper = trainer(StepTrainer, env, agent, 20)
    for _ in range(20):
        stepper.train()
    assert_memory_counted(agent, KINDS)


@pytest.mark.parametrize(
    "pass_on",
    [
        lambda observations, infos: (observations, infos),
        lambda observations, infos: (observations, {}),
        lambda observations, infos: (observations.clone(), dict(infos)),
        lambda observations, infos: pickle.loads(pickle.dumps((observations[:], infos))),
    ],
)
def test_a_loop_of_ones_own_too(pass_on):
    env = to_skrl(counting("SameStep"), "cpu")
    agent = dqn(env, 20, 3)
    agent.init()
    agent.enable_training_mode(True)
    observations, _ = env.reset()
    for timestep in range(20):
        actions = torch.zeros(3, 1, dtype=torch.long)
        returned, rewards, terminated, truncated, infos = env.step(actions)
        next_observations, infos = pass_on(returned, infos)
        agent.record_transition(
            **dict(observations=observations, states=None, actions=actions, rewards=rewards),
            **dict(next_observations=next_observations, next_states=None, infos=infos),
            **dict(terminated=terminated, truncated=truncated, timestep=timestep, timesteps=20),
        )
        observations = returned
    assert_memory_counted(agent, KINDS)


def test_an_agent_of_no_skrl_class_can_be_attached():
    class Notebook:
        def record_transition(self, *, next_observations):
            return next_observations.item()

    env, agent = to_skrl(counting("SameStep", [(1, 9)]), "cpu"), Notebook()
    env.attach(agent)
    env.reset()
    returned = env.step(torch.zeros(1, 1, dtype=torch.long))[0]
    assert (returned.item(), agent.record_transition(next_observations=returned)) == (0, 1)
    assert agent.record_transition(next_observations=returned + 5) == 5


def ppo(env, rollouts, **cfg):
    models = {
        "policy": network(CategoricalMixin, env, 2),
        "value": network(DeterministicMixin, env, 1),
    }
    memory = RandomMemory(memory_size=rollouts, num_envs=env.num_envs, device="cpu")
    cfg = {"rollouts": rollouts, "time_limit_bootstrap": True, **cfg, **QUIET}
    return PPO(models=models, memory=memory, cfg=cfg, **spaces_of(env))


def test_ppo_bootstraps_from_the_last_observation_of_a_truncated_episode():
    env = to_skrl(counting("SameStep"), "cpu")
    agent = ppo(env, 5, discount_factor=0.5)
    agent.value.layers = torch.nn.Identity()  # The value of a count is the count.
    trainer(SequentialTrainer, env, agent, 4).train()
    rewards = agent.memory.get_tensor_by_name("rewards")[:4, :, 0]
    assert rewards.tolist() == [[1, 1, 1]] * 3 + [[1, 1 + 0.5 * 4, 1]]
    assert agent.memory.get_tensor_by_name("truncated")[:4].nonzero().tolist() == [[3, 1, 0]]


@pytest.mark.parametrize(
    "space",
    [
        Discrete(5),
        Box(0, 255, (2, 3), np.uint8),
        Dict(z=Discrete(3), a=Tuple([Box(0, 1), MultiDiscrete([2, 4])])),
    ],
)
def test_tensors_are_laid_out_as_by_skrls_own_wrapper(space):
    set_seed(3)
    ours = to_skrl(dice(paceline_sync, "SameStep", 3, space, MultiDiscrete([2, 3])), "cpu")
    theirs = wrap_env(
        dice(gymnasium_sync, "SameStep", 3, space, MultiDiscrete([2, 3])), verbose=False
    )
    assert (ours.observation_space, ours.num_envs) == (space, 3)
    torch.testing.assert_close(ours.reset()[0], theirs.reset()[0].cpu(), rtol=0, atol=0)
    for _ in range(10):
        actions = torch.randint(2, (3, 2))
        a, b = ours.step(actions), [part.cpu() for part in theirs.step(actions)[:4]]
        torch.testing.assert_close(a[:4], (*b[:3], b[3] & ~b[2]), rtol=0, atol=0)


def test_ppo_learns_cartpole():
    set_seed(0)
    envs = paceline.wrappers.RecordEpisodeStatistics(paceline.make_vec("CartPole-v1", 32), 30)
    env = to_skrl(envs, "cpu")
    agent = ppo(env, 32, learning_rate=5e-3, value_clip=0, discount_factor=0.98, gae_lambda=0.8)
    trainer(SequentialTrainer, env, agent, 800).train()
    assert np.mean(envs.return_queue) > 100  # Random play scores about 22.


@pytest.mark.parametrize("backend", ["native", "sync", "async"])
def test_skrl_recognises_our_vector_envs_by_itself(backend):
    with paceline.make_vec("CartPole-v1", 2, backend) as envs:
        assert wrap_env(envs, verbose=False).reset()[0].shape == (2, 4)


def test_nothing_is_drawn_without_a_render_mode():
    pytest.importorskip("ale_py")
    env = to_skrl(paceline.make_vec("ALE/Pong-v5"), "cpu")
    env.reset()
    assert env.render() is None


def test_wide_unsigned_observations_keep_their_final_values():
    def widen(env):
        space = Box(0, 65535, (1,), np.uint16)
        return TransformObservation(env, lambda o: np.uint16([60000 + o.item()]), space)

    env = to_skrl(counting("SameStep", [(1, 9)], widen), "cpu")
    env.reset()
    observations, *_, infos = env.step(torch.zeros(1, 1, dtype=torch.long))
    assert (observations.item(), infos["next_observations"].item()) == (60000, 60001)


class Drift:
    """A torch simulator, and its task."""

    num_envs, device = 3, "cpu"
    action_space, observation_space = Discrete(2), Box(0, 9, (5,))

    def __init__(self):
        self.x = torch.zeros(3, 5)

    def step(self, actions):
        self.x += 1

    def reset(self, *arguments):
        self.x[arguments[-2]] = 0

    def close(self):
        pass

    def observation(self, simulator):
        return self.x

    def reward(self, simulator, actions):
        return self.x[:, 0]

    def terminated(self, simulator):
        return self.x[:, 0] > torch.arange(3)


@pytest.mark.parametrize(
    ("mode", "compact"), [(mode, False) for mode in MODES] + [("SameStep", True)]
)
def test_a_simulators_observations_never_go_through_numpy(mode, compact, monkeypatch):
    drift, shapes, numpy = Drift(), [], torch.Tensor.numpy
    envs = paceline.SimulatorVectorEnv(drift, drift, autoreset_mode=mode, compact_final_obs=compact)
    env = to_skrl(envs)
    env.reset()
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda t, **k: shapes.append(t.shape) or numpy(t, **k)
    )
    observations, *_, infos = env.step(torch.zeros(3, 1, dtype=torch.long))
    assert observations[:, 0].tolist() == [0, 1, 1] and (infos["next_observations"] == 1).all()
    assert shapes and not any(5 in shape for shape in shapes)
