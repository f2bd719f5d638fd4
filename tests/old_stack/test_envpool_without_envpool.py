"""With no EnvPool installed, `paceline.compat.envpool` still follows the installed gym."""

import numpy as np
import pytest
from comparison import assert_same

from paceline._versions import old_gym
from paceline.compat import envpool


@pytest.mark.every_stack
def test_env_type_gym_has_the_installed_gyms_spaces_and_values():
    keywords = {"num_envs": 2, "max_episode_steps": 1}
    pool, twin = (envpool.make("CartPole-v1", kind, **keywords) for kind in ("gym", "gymnasium"))
    library = type(pool.action_space).__module__.partition(".")[0]
    assert library == ("gym" if old_gym.installed() else "gymnasium")
    first, step = twin.reset(), twin.step(np.array([0, 1]))
    if old_gym.has_four_value_step():
        first, step = first[0], (*step[:2], step[3], {**step[4], "TimeLimit.truncated": step[3]})
    assert_same([pool.reset(), pool.step(np.array([0, 1]))], [first, step])
