"""ale-py's emulator beside ours, frame by frame."""

import numpy as np
import pytest

import paceline
from paceline._families.atari import games

GAMES = list(games.cartridges())


def env_id(game):
    return f"ALE/{games.title(game)}-v5"


class Twins:
    """One game on both emulators. Every call checks that they still agree."""

    def __init__(self, game, **kwargs):
        pytest.importorskip("ale_py")
        from ale_py.env import AtariEnv

        kwargs = {"frameskip": 1, "full_action_space": True, **kwargs}
        self.game = game
        self.theirs = AtariEnv(game, **kwargs)
        self.ours = paceline.make_vec(
            env_id(game), preprocessing="none", autoreset_mode="Disabled", **kwargs
        )
        self.frames = 0

    def check(self, ours, theirs):
        where = f"{self.game}, frame {self.frames}"
        assert self.ram().tobytes() == self.theirs.ale.getRAM().tobytes(), f"{where}: RAM"
        if ours[0].tobytes() != theirs[0].tobytes():
            pytest.fail(
                f"{where}: pixels {np.argwhere(ours[0][0] != theirs[0])[:, :2].tolist()[:30]}"
            )
        assert [value[0] for value in ours[1:-1]] == list(theirs[1:-1]), where
        assert {key: ours[-1][key][0] for key in theirs[-1]} == theirs[-1], where

    def ram(self):
        return self.ours.get_attr("ram")[0]

    def reset(self, seed=None):
        self.check(self.ours.reset(seed=seed), self.theirs.reset(seed=seed))

    def step(self, action):
        """Returns whether the episode ended."""
        self.frames += 1
        theirs = self.theirs.step(action)
        self.check(self.ours.step(np.array([action])), theirs)
        return theirs[2] or theirs[3]

    def poke(self, changes):
        ram = self.ram()
        for index, value in changes.items():
            ram[index] = value
            self.theirs.ale.setRAM(int(index), int(value))
        self.ours.set_attr("ram", ram)

    def play(self, frames, rng, reset_every=None):
        """Random actions, each held for a while so that the player gets somewhere."""
        action = 0
        for frame in range(1, frames + 1):
            action = rng.integers(self.theirs.action_space.n) if rng.random() < 0.15 else action
            if self.step(action) or (reset_every and frame % reset_every == 0):
                self.reset()
