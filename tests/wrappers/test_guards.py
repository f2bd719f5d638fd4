"""A wrapper keeps its state in step with the envs, whoever calls it and whenever."""

import threading

import numpy as np
import pytest
from comparison import assert_same
from gymnasium.error import AlreadyPendingCallError

import paceline
from paceline import wrappers


def test_a_second_thread_is_refused_before_any_env_moves():
    refusals = []

    def intrude():
        with pytest.raises(RuntimeError, match="another thread") as refusal:
            envs.step([0])
        refusals.append(refusal)

    class Interrupted(wrappers.FrameStackObservation):
        def _process(self, batch):  # The pool has returned, and the stack has yet to move.
            if batch.stepped.any():
                thread = threading.Thread(target=intrude)
                thread.start()
                thread.join()
            super()._process(batch)

    envs = Interrupted(paceline.make_vec("CartPole-v1"), 3)
    plain = wrappers.FrameStackObservation(paceline.make_vec("CartPole-v1"), 3)
    envs.reset(seed=0), plain.reset(seed=0)
    for _ in range(3):
        assert_same(envs.step([0]), plain.step([0]))
    assert len(refusals) == 3


@pytest.mark.parametrize("mode", ["native", "sync"])
def test_step_async_gives_the_data_of_step_across_time_limits(mode):
    def make():
        envs = wrappers.TimeLimit(paceline.make_vec("CartPole-v1", 2, mode), 2)
        return wrappers.FrameStackObservation(envs, 2, past_actions=True)

    halves, whole = make(), make()
    halves.reset(seed=0), whole.reset(seed=0)
    for step in range(7):
        halves.step_async([step % 2, 1])
        with pytest.raises(AlreadyPendingCallError):
            halves.reset()
        result = whole.step([step % 2, 1])
        assert "env_id" not in result[4]
        assert_same(halves.step_wait(), result)


def test_clipping_tells_a_lost_life_from_the_end_of_a_game():
    pytest.importorskip("ale_py")
    envs = wrappers.ClipReward(paceline.make_vec("ALE/Breakout-v5", life_loss_info=True), 0.5, 1)
    envs.reset(seed=0)
    after_flags = []
    while len(after_flags) < 5:
        if envs.step([1])[2][0]:
            after_flags.append(envs.step([1])[1][0])
    assert np.array_equal(after_flags, [0.5, 0.5, 0.5, 0.5, 0])
