"""Programs that know nothing of paceline. Each prints digests of its data."""

import hashlib
import multiprocessing
import pickle
import subprocess
import sys


def digest(value):
    import numpy as np

    if isinstance(value, dict):
        value = [(key, value[key]) for key in sorted(value) if key != "t"]
    if isinstance(value, (list, tuple)) or getattr(value, "dtype", None) == np.dtype(object):
        return hashlib.md5(repr([digest(item) for item in value]).encode()).hexdigest()
    array = np.asarray(value)
    return str(array.dtype), array.shape, repr(value) if array.ndim == 0 else array.tobytes()


def own_preprocessing(colour=False):
    import ale_py
    import cv2
    import numpy as np

    ale = ale_py.ALEInterface()
    ale.setInt("random_seed", 3)
    ale.loadROM(f"{ale_py.__path__[0]}/roms/breakout.bin")
    actions, data = ale.getMinimalActionSet(), []
    for step in range(40):
        screens = []
        for _ in range(4):
            data.append(ale.act(actions[step % 4]))
            screens.append(ale.getScreenRGB() if colour else ale.getScreenGrayscale())
        data.append(cv2.resize(np.maximum(*screens[2:]), (84, 84), interpolation=cv2.INTER_AREA))
    data.append(cv2.cvtColor(ale.getScreenRGB(), cv2.COLOR_RGB2GRAY))
    print(digest(data), isinstance(ale, ale_py.ALEInterface), flush=True)


def children():
    for method in multiprocessing.get_all_start_methods():
        child = multiprocessing.get_context(method).Process(target=own_preprocessing, args=[True])
        child.start()
        child.join()
    subprocess.run([sys.executable, __file__, "own_preprocessing"], check=True)


def play(envs, steps=40):
    envs.action_space.seed(0)
    data = [envs.reset(seed=1), *(envs.step(envs.action_space.sample()) for _ in range(steps))]
    print(digest(data), flush=True)


def pools():
    import ale_py  # noqa: F401
    import gymnasium
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    class Halved(gymnasium.RewardWrapper):
        def reward(self, reward):
            return reward / 2

    class Counting(SyncVectorEnv):
        steps = 0

        def step(self, actions):
            self.steps += 1
            return super().step(actions)

    class Unknown(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(3)

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return action, 1.0, False, False, {}

    def pong():
        return gymnasium.wrappers.AtariPreprocessing(gymnasium.make("PongNoFrameskip-v4"))

    def cart_pole():
        return Halved(gymnasium.make("CartPole-v1"))

    for kind in (SyncVectorEnv, AsyncVectorEnv, Counting):
        for factory in (pong, cart_pole, Unknown):
            envs = kind([factory] * 2, copy=True)
            play(envs)
            print(type(envs).__name__, isinstance(envs, kind), envs.env_fns == [factory] * 2)
            print(getattr(envs, "steps", None), envs.get_attr("action_space"))
            if kind is not AsyncVectorEnv:
                print(envs.envs[1].unwrapped.__class__)
            envs.close()
    envs = SyncVectorEnv([cart_pole] * 2)
    play(envs)
    import copy

    play(copy.deepcopy(envs))
    play(pong())


def in_forked_child(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join()
    print(child.exitcode, flush=True)


def toy_text():
    import gymnasium
    import numpy as np

    for env_id in ("FrozenLake-v1", "CliffWalkingSlippery-v1", "Taxi-v4"):
        keywords = {"is_rainy": True} if env_id == "Taxi-v4" else {}
        for mode, autoreset in (("sync", "NextStep"), ("sync", "SameStep"), ("async", "NextStep")):
            options = {"autoreset_mode": autoreset}
            envs = gymnasium.make_vec(env_id, 3, mode, options, max_episode_steps=5, **keywords)
            play(envs)
            for step in range(20):
                envs.reset(options={"reset_mask": np.arange(3) == step % 4 % 3})
                print(envs.step(envs.action_space.sample())[-1]["prob"])
            envs.close()


def forked_pools():
    import ale_py  # noqa: F401
    import gymnasium
    import numpy as np

    def go_on(envs):
        data = [envs.reset(options={"reset_mask": np.array([True, False])})]
        data += [envs.step(envs.action_space.sample()) for _ in range(12)]
        print(digest(data), flush=True)

    for env_id in ("CartPole-v1", "ALE/Pong-v5"):
        envs = gymnasium.make_vec(env_id, 2, "sync", max_episode_steps=5)
        in_forked_child(play, envs)
        for steps in (3, 5):
            play(envs, steps)
            in_forked_child(go_on, envs)
            go_on(envs)


def calls_that_paceline_refuses():
    import gymnasium
    import numpy as np

    def after_close(envs):
        play(envs, 5)
        envs.close()
        return envs.get_attr("g")

    def reset_by_hand(envs):
        return [env.reset(seed=0) for env in envs.envs]

    def infinite_action(envs):
        play(envs, 5)
        return envs.step(np.array([[np.inf], [0]]))

    def wide_action(envs):
        play(envs, 3)
        return envs.step(np.ones((2, 2)))

    for begin in (after_close, reset_by_hand, infinite_action, wide_action):
        envs = gymnasium.make_vec("Pendulum-v1", 2, "sync", max_episode_steps=5)
        step = envs.step
        print(digest([begin(envs), *(step(np.ones((2, 1))) for _ in range(8))]))


def careless_env():
    """It reuses its arrays, draws from numpy's global generator, and varies its types."""
    import gymnasium
    import numpy as np

    class Careless(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 1, (2,), float)
        action_space, buffer, level = gymnasium.spaces.Discrete(2), np.zeros(2), np.random.rand()

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.buffer = self.buffer if "buffer" in vars(self) else np.zeros(2)
            self.buffer[:] = np.random.rand(2)
            return self.buffer, {"screen": self.buffer, "share": 1}

        def step(self, action):
            self.buffer[:] = np.random.rand(2) * self.level
            info = {"screen": self.buffer, "share": 0.75, "bonus": getattr(self, "bonus", 0)}
            return self.buffer, int(action), self.np_random.random() < 0.3, False, info

    return gymnasium.wrappers.TimeLimit(Careless(), 5)


def careless_pools():
    import inspect

    import gymnasium
    import numpy as np

    for kind in (gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv):
        has_modes = "autoreset_mode" in inspect.signature(kind).parameters
        for options in [{}, *[{"autoreset_mode": "SameStep"}] * has_modes]:
            np.random.seed(0)
            envs = kind([careless_env] * 3, **options)
            envs.set_attr("bonus", 2)
            envs.action_space.seed(0)
            print(digest(envs.reset(seed=1)), envs.get_attr("bonus"), np.random.rand())
            print([digest(envs.step(envs.action_space.sample())) for _ in range(20)], flush=True)
            envs.close()


def ale_pys_pool():
    import ale_py
    import gymnasium

    envs = gymnasium.make_vec("ALE/Breakout-v5", 2, stack_num=2)
    play(envs)
    print(isinstance(envs, ale_py.AtariVectorEnv), envs.spec.id)


def sound():
    import ale_py
    import gymnasium

    play(gymnasium.make("ALE/Pong-v5", sound_obs=True), 5)

    class Mine(ale_py.ALEInterface):
        def lives(self):
            return super().lives() + 1

    ale = Mine()
    ale.loadROM(ale_py.roms.get_rom_path("breakout"))
    print(ale.lives(), pickle.loads(pickle.dumps(ale.cloneState())).getFrameNumber())


def atari_py():
    import ale_py
    import atari_py

    ale = atari_py.ALEInterface()
    ale.setFloat(b"repeat_action_probability", 0)
    ale.setBool("color_averaging", False)
    ale.loadROM(f"{ale_py.__path__[0]}/roms/breakout.bin")
    print(digest([(ale.act(n % 5), ale.getScreenGrayscale()) for n in range(99)]))
    print(isinstance(ale, atari_py.ALEInterface), atari_py.ALEInterface.Logger.Error)


def envpool():
    import envpool
    import numpy as np

    for task in ("Breakout-v5", "CartPole-v1"):
        envs = envpool.make(task, env_type="gym", num_envs=2, seed=5)
        print(digest([envs.reset(), *(envs.step(np.array([n % 2, 1])) for n in range(30))]))


def procgen():
    import numpy as np
    from procgen import ProcgenEnv, ProcgenGym3Env

    envs = ProcgenEnv(2, "coinrun", rand_seed=1)
    print(digest([envs.reset(), *(envs.step(np.array([7, n % 15])) for n in range(30))]))
    games = ProcgenGym3Env(1, "maze", rand_seed=2)
    print(digest(games.observe()), isinstance(games, ProcgenGym3Env))


def sb3():
    import ale_py  # noqa: F401
    import numpy as np
    from stable_baselines3.common import env_util, vec_env

    for kind in (vec_env.DummyVecEnv, vec_env.SubprocVecEnv):
        options = {} if kind is vec_env.DummyVecEnv else {"start_method": "fork"}
        inner = env_util.make_atari_env(
            "BreakoutNoFrameskip-v4", 2, seed=0, vec_env_cls=kind, vec_env_kwargs=options
        )
        envs = vec_env.VecFrameStack(inner, 4)
        print(digest([envs.reset(), *(envs.step(np.array([1, n % 4])) for n in range(60))]))
        print(isinstance(inner, kind), isinstance(envs, vec_env.VecFrameStack), flush=True)
        if kind is vec_env.DummyVecEnv:
            in_forked_child(lambda own: print(digest(own.step(np.array([1, 2]))), flush=True), envs)
        envs.close()
        np.random.seed(0)
        envs = kind([careless_env] * 2, **options)
        envs.seed(0)
        print(digest([envs.reset(), *(envs.step(np.array([1, 0])) for _ in range(20))]), flush=True)
        envs.close()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
