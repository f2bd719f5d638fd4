import gymnasium
import pytest
from comparison import assert_same

import paceline

pytest.importorskip("ale_py")


def test_an_env_that_was_played_on_ale_py_goes_native_at_its_next_reset():
    ours, theirs = envs = [gymnasium.make("ALE/Seaquest-v5") for _ in range(2)]

    def play():
        for step in range(20):
            assert_same(ours.step(step % 6), theirs.step(step % 6))

    for env in envs:
        env.reset(seed=3)
    play()
    paceline.accelerate(ours)
    play()
    assert "moves to paceline at a reset" in paceline.explain(ours)
    assert_same(ours.reset(), theirs.reset())
    play()
    assert paceline.explain(ours).startswith("native")
    play()
