"""Training scripts, changed in one line, end with the weights and logs that they had."""

import functools

import gymnasium
import numpy as np
import pytest
from comparison import assert_same
from vectorize_kit import cleanrl_atari, cleanrl_continuous, make_atari

import paceline

torch = pytest.importorskip("torch")
sb3 = pytest.importorskip("stable_baselines3")
from stable_baselines3.common import atari_wrappers, callbacks, env_util, vec_env  # noqa: E402

BOTH = [vec_env.DummyVecEnv, paceline.adapters.SB3VecEnv]


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def ppo(envs, steps=26, updates=2):
    """The loop of CleanRL's scripts, with a small network. Returns its weights and its log."""
    torch.manual_seed(0)
    discrete = isinstance(envs.single_action_space, gymnasium.spaces.Discrete)
    outputs = envs.single_action_space.n if discrete else envs.single_action_space.shape[0]
    net = torch.nn.Linear(int(np.prod(envs.single_observation_space.shape)), outputs + 1)
    optimiser, log = torch.optim.Adam(net.parameters(), 1e-4), []

    def evaluate(observations):
        out = net(observations.flatten(1) / (255.0 if discrete else 1.0))
        if discrete:
            return torch.distributions.Categorical(logits=out[:, 1:]), out[:, 0]
        return torch.distributions.Independent(torch.distributions.Normal(out[:, 1:], 1), 1), out[
            :, 0
        ]

    observations, _ = envs.reset(seed=1)
    for _ in range(updates):
        rows = []
        for _ in range(steps):
            seen = torch.Tensor(observations)
            with torch.no_grad():
                policy, value = evaluate(seen)
            action = policy.sample()
            observations, reward, terminated, truncated, info = envs.step(action.numpy())
            with torch.no_grad():
                later = evaluate(torch.Tensor(observations))[1] * torch.tensor(
                    ~(terminated | truncated)
                )
            rows.append(
                (seen, action, policy.log_prob(action), torch.Tensor(reward) + later, value)
            )
            if "episode" in info:
                log.append([info["episode"][key][info["_episode"]] for key in "rl"])
        seen, action, old, target, value = map(torch.cat, zip(*rows, strict=True))
        policy, new_value = evaluate(seen)
        ratio, advantage = (policy.log_prob(action) - old).exp(), target - value
        loss = -torch.min(ratio * advantage, ratio.clamp(0.9, 1.1) * advantage).mean()
        optimiser.zero_grad()
        (loss + (new_value - target).square().mean()).backward()
        optimiser.step()
    envs.close()
    return list(net.state_dict().values()), log


@pytest.mark.parametrize(
    "factory",
    [
        functools.partial(cleanrl_atari, atari_wrappers, max_num_frames_per_episode=120),
        functools.partial(cleanrl_continuous, max_episode_steps=25),
    ],
    ids=["atari", "continuous"],
)
def test_a_cleanrl_style_ppo(factory):
    weights, log = ppo(paceline.vectorize([factory] * 2, require_native=True))
    assert log
    assert_same((weights, log), ppo(gymnasium.vector.SyncVectorEnv([factory] * 2)))


def outcome(model, folder):
    model.get_env().close()
    episodes = [(episode["r"], episode["l"]) for episode in model.ep_info_buffer]
    files = [
        line.rpartition(",")[0]
        for path in sorted(folder.iterdir())
        for line in path.read_text().splitlines()[2:]
    ]
    assert episodes and files
    return list(model.policy.state_dict().values()), episodes, files


def test_sb3s_ppo_on_make_atari_env(tmp_path):
    make_atari("BreakoutNoFrameskip-v4")

    def train(kind):
        envs = env_util.make_atari_env(
            "BreakoutNoFrameskip-v4",
            n_envs=2,
            seed=0,
            monitor_dir=str(tmp_path / kind.__name__),
            env_kwargs={"max_num_frames_per_episode": 120},
            vec_env_cls=kind,
        )
        assert kind is vec_env.DummyVecEnv or "Python" not in envs.explain()
        policy = {"features_extractor_kwargs": {"features_dim": 8}, "ortho_init": False}
        options = {"n_steps": 16, "batch_size": 32, "n_epochs": 1, "policy_kwargs": policy}
        model = sb3.PPO("CnnPolicy", vec_env.VecFrameStack(envs, 4), seed=0, **options)
        return outcome(model.learn(64), tmp_path / kind.__name__)

    assert_same(*map(train, BOTH))


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "Acrobot-v1"])
def test_sb3s_ppo_under_vec_normalize_with_evaluations(env_id, tmp_path):
    def train(kind):
        def make(**options):
            limit = {"max_episode_steps": 20}
            envs = env_util.make_vec_env(
                env_id, 2, 0, env_kwargs=limit, vec_env_cls=kind, **options
            )
            return vec_env.VecNormalize(envs)

        folder = tmp_path / kind.__name__
        evaluation = callbacks.EvalCallback(make(), n_eval_episodes=2, eval_freq=30, verbose=0)
        model = sb3.PPO("MlpPolicy", make(monitor_dir=str(folder)), n_steps=32, n_epochs=1, seed=0)
        return outcome(model.learn(128, evaluation), folder), evaluation.last_mean_reward

    assert_same(*map(train, BOTH))


def test_video_is_recorded_and_a_second_frame_stack_is_noticed(tmp_path):
    pytest.importorskip("moviepy")
    make_atari("PongNoFrameskip-v4")
    drop_in = env_util.make_atari_env("PongNoFrameskip-v4", vec_env_cls=BOTH[1])
    adapted = paceline.adapters.to_sb3(paceline.make_vec("PongNoFrameskip-v4", preprocessing="sb3"))
    assert adapted.get_attr("get_action_meanings", [0, 0])[1]()[0] == "NOOP"
    with pytest.warns(UserWarning, match="stacks already"):
        vec_env.VecFrameStack(adapted, 4).reset()
    for name, envs in {"drop_in": vec_env.VecFrameStack(drop_in, 4), "adapted": adapted}.items():
        envs = vec_env.VecVideoRecorder(envs, str(tmp_path), lambda step: step == 0, 3, name)
        envs.reset()
        for _ in range(4):
            envs.step(np.zeros(1, int))
        envs.close()
    assert len(list(tmp_path.glob("*.mp4"))) == 2
