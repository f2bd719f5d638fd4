"""Seeded random sequences of every call, each checked against the plain model."""

import contextlib
import pickle
import random

import numpy as np
import pytest
from comparison import assert_same
from contract.model import GymnasiumEnv, ModelEnv, PoolOfOne, make_row
from contract.playing import info_row, only
from contract.subjects import COSTLY, MIXED, MODES, POOLS, RAY, on
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError

NUM_ENVS = 4
#: CartPole can fall over in fewer steps, so episodes end in both ways.
LIMIT = 10


class Session:
    """Each method makes one kind of call on the pool and on the model, and compares them."""

    def __init__(self, envs, models, seed, kinds):
        #: A snapshot fits the envs whose ids are equal modulo this.
        self.kinds = kinds
        self.envs, self.models, self.rng = envs, models, random.Random(seed)
        self.lockstep = envs.batch_size == NUM_ENVS
        self.tolerance = models[0].env.tolerance
        self.saved, self.endings = [], 0
        envs.single_action_space.seed(seed)
        self.actions = [envs.single_action_space.sample() for _ in models]
        self.reset(seeded=True)

    def where(self, test):
        return [env for env, model in enumerate(self.models) if test(model)]

    def pending(self):
        return self.where(lambda model: model.progress.pending)

    def some(self, env_ids):
        return self.rng.sample(env_ids, self.rng.randint(min(1, len(env_ids)), len(env_ids)))

    def actions_of(self, env_ids):
        """Mostly the same as last time, so that the envs get somewhere."""
        for env in env_ids:
            if self.rng.random() < 0.15:
                self.actions[env] = self.envs.single_action_space.sample()
        return np.array([self.actions[env] for env in env_ids])

    def check_obs(self, obs, env_ids):
        expected = np.array([self.models[env].progress.row["obs"] for env in env_ids])
        assert_same(obs, expected, self.tolerance, "observations")

    def check(self, result, env_ids):
        assert len(result[0]) == len(env_ids)
        for index, env in enumerate(env_ids):
            info = info_row(result[4], index)
            ours = make_row(*(column[index] for column in result[:4]), info)
            expected = dict(self.models[env].progress.row)
            if episode := info.pop("episode", None):
                ours["episode"] = (float(episode["r"]), int(episode["l"]))
                self.endings += 1
            ours |= {key: info.pop(key) for key in ("final_obs", "final_info") if key in info}
            if "final_info" in ours:
                assert_same(ours["final_info"].pop("episode"), episode)
            elif self.envs.capabilities.dense_infos:
                expected.pop("final_info", None)
            assert_same(ours, expected, self.tolerance, f"env {env}")
            self.models[env].progress.pending = False

    def reset(self, seeded=False):
        seed = self.rng.randrange(1000) if seeded or self.rng.random() < 0.5 else None
        for env, model in enumerate(self.models):
            model.reset(None if seed is None else seed + env)
            model.progress.pending = not self.lockstep
        if seed is not None and self.envs.capabilities.family == "procgen":
            seed = list(range(seed, seed + NUM_ENVS))  # Procgen draws from an integer.
        if self.lockstep:
            self.check_obs(self.envs.reset(seed=seed)[0], range(NUM_ENVS))
        else:
            self.envs.async_reset(seed=seed)

    def masked_reset(self):
        """Of the envs that need one, or else of any."""
        idle = self.where(lambda model: not model.progress.pending)
        env_ids = [env for env in idle if not self.models[env].can_step()] or self.some(idle)[:1]
        at_once = self.lockstep and not self.pending() and self.rng.random() < 0.7
        for env in env_ids:
            self.models[env].reset()
            self.models[env].progress.pending = not at_once
        if at_once:
            self.check_obs(self.envs.reset(options=only(NUM_ENVS, *env_ids))[0], range(NUM_ENVS))
        elif env_ids:
            self.envs.async_reset(options=only(NUM_ENVS, *env_ids))

    def step(self):
        everyone = range(NUM_ENVS)
        actions = self.actions_of(everyone)
        if not self.lockstep:
            self.send(self.where(ModelEnv.can_step))
        elif len(self.where(ModelEnv.can_step)) == NUM_ENVS:
            for model, action in zip(self.models, actions, strict=True):
                model.step(action)
            self.check(self.envs.step(actions), everyone)
            return
        else:
            with pytest.raises((AlreadyPendingCallError, AssertionError), match=r"env \d"):
                self.envs.step(actions)
        self.recv()
        if self.where(lambda model: not model.progress.pending and not model.can_step()):
            self.masked_reset()

    def send(self, env_ids=None):
        env_ids = self.some(self.where(ModelEnv.can_step)) if env_ids is None else env_ids
        if env_ids:
            actions = self.actions_of(env_ids)
            self.envs.send(actions, env_ids)
            for env, action in zip(env_ids, actions, strict=True):
                self.models[env].step(action)
                self.models[env].progress.pending = True

    def recv(self):
        pending = self.pending()
        if len(pending) < (1 if self.lockstep else self.envs.batch_size):
            with pytest.raises(NoAsyncCallError):
                self.envs.recv()
            return
        result = self.envs.recv()
        env_ids = result[4]["env_id"].tolist()
        if self.lockstep:
            assert env_ids == pending
        else:
            assert len({*env_ids} & {*pending}) == len(env_ids) == self.envs.batch_size
        self.check(result, env_ids)

    def snapshot(self):
        env_ids = self.some(list(range(NUM_ENVS)))
        states = [self.models[env].save() for env in env_ids]
        self.saved += zip(self.envs.snapshot(env_ids), states, env_ids, strict=True)

    def saved_for(self, env):
        return [saved for saved in self.saved if (saved[2] - env) % self.kinds == 0]

    def restore(self):
        env_ids = self.some(self.where(lambda model: not model.progress.pending))
        env_ids = [env for env in env_ids if self.saved_for(env)]
        if env_ids:
            chosen = [self.rng.choice(self.saved_for(env)) for env in env_ids]
            snapshots, states, _ = zip(*chosen, strict=True)
            obs, _ = self.envs.restore(snapshots, env_ids)
            for env, state in zip(env_ids, states, strict=True):
                self.models[env].load(state)
            delivered = [at for at, env in enumerate(env_ids) if env not in self.pending()]
            if delivered:
                self.check_obs(obs[delivered], [env_ids[at] for at in delivered])

    def set_start_states(self):
        usable = [s for s in self.saved if not (s[1][1].ended or s[1][1].pending)]
        snapshot, state, source = self.rng.choice([*usable[-2:], (None, [None], 0)])
        self.envs.set_reset_states(snapshot and [snapshot])
        for env, model in enumerate(self.models):
            model.env.set_start(None if (source - env) % self.kinds else state[0])
        # How far a generator has run under start states is not part of the contract.
        self.saved.clear()
        self.reset(seeded=True)

    def pickle(self):
        old, self.envs = self.envs, pickle.loads(pickle.dumps(self.envs))
        old.close()


#: How often each call is made.
WEIGHTS = {
    "step": 60, "send": 8, "recv": 6, "snapshot": 4, "restore": 3, "masked_reset": 2,
    "reset": 1, "set_start_states": 1,
}  # fmt: skip


def run(subject, make, mode, batch_size, seed, calls=200, pickles=3):
    def single():
        if subject.env_id in ("CartPole-v1", "Pendulum-v1"):
            return GymnasiumEnv(subject.env_id, LIMIT)
        return PoolOfOne(make(1, None, max_episode_steps=LIMIT, autoreset_mode="Disabled"))

    options = {"autoreset_mode": mode, "batch_size": batch_size, "record_episode_statistics": True}
    envs = make(NUM_ENVS, None, max_episode_steps=LIMIT, **options)
    models = [ModelEnv(single(), mode) for _ in range(NUM_ENVS)]
    session = Session(envs, models, seed, kinds=2 if subject is MIXED else 1)
    names = session.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=calls)
    for _ in range(pickles):
        names.insert(session.rng.randrange(calls), "pickle")
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: session.envs.close())
        for name in names:
            print(name, end=" ")  # Shown if the test fails.
            getattr(session, name)()
    assert session.endings


@on(*POOLS)
@pytest.mark.parametrize("batch_size", [NUM_ENVS, 2])
def test_a_pool_follows_the_model(subject, make, mode, batch_size):
    calls = 100 if subject in COSTLY else 200
    run(subject, make, mode, batch_size, MODES.index(mode) + 10 * batch_size, calls)


@on(RAY, ray_marks=())
@pytest.mark.parametrize(
    ("mode", "batch_size"),
    [("SameStep", 2), pytest.param("Disabled", NUM_ENVS, marks=pytest.mark.sweep)],
)
def test_a_ray_pool_follows_the_model(subject, make, mode, batch_size):
    run(subject, make, mode, batch_size, seed=0, calls=300, pickles=0)


@on(*POOLS)
@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(100, 106))
def test_a_pool_follows_the_model_for_long(subject, make, seed):
    run(subject, make, MODES[seed % 3], [NUM_ENVS, 3][seed % 2], seed, calls=3000)
