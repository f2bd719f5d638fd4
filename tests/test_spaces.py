import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, OneOf, Sequence, Text, Tuple
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st
from wrapper_kit import assert_same, nested_spaces

from paceline import spaces

odd_spaces = st.builds(lambda: Dict(a=Text(3), b=OneOf([Discrete(2), Box(0, 1, (2,))])))


@settings(max_examples=60)
@given(nested_spaces | odd_spaces, st.integers(1, 4), st.integers(0, 99))
def test_whole_batches_equal_gymnasium_row_by_row(space, count, seed):
    space.seed(seed)
    values = [space.sample() for _ in range(count)]
    batch = spaces.batch(space, values)
    assert_same(batch, concatenate(space, values, create_empty_array(space, count)))
    assert_same(spaces.unbatch(space, batch), values)
    flat = spaces.flatten_batch(space, batch)
    assert_same(flat, np.stack([gymnasium.spaces.flatten(space, value) for value in values]))
    assert_same(spaces.unflatten_batch(space, flat), batch)


@settings(max_examples=60)
@given(nested_spaces | odd_spaces, st.integers(1, 4))
def test_unbatching_a_space_undoes_batching(space, count):
    assert spaces.unbatch_space(spaces.batch_space(space, count), like=space) == space


def test_unbatching_differing_spaces_gives_one_that_holds_them_all():
    parts = [Dict(n=Discrete(n, start=s), x=Box(s, n, (2,))) for n, s in [(2, -1), (5, 0)]]
    widest = spaces.unbatch_space(spaces.batch_differing_spaces(parts))
    assert widest == Dict(n=Discrete(6, start=-1), x=Box(-1, 5, (2,)))
    with pytest.raises(ValueError, match="no batch axis"):
        spaces.unbatch_space(Discrete(3))


def test_a_networks_output_is_decoded():
    space = Tuple([MultiDiscrete([2, 3], start=[1, 0]), Box(0, 9, (1,), np.int32)])
    choices, level = spaces.unflatten_batch(space, [[0.1, 0.2, -1, -3, -2, 2.9]])
    assert (choices.tolist(), level.tolist()) == ([[2, 0]], [[3]])


def test_bad_batches_are_refused():
    for function, space, batch, message in [
        (spaces.flatten_batch, Discrete(3), [0, -1], "row 1: -1 is outside"),
        (spaces.flatten_batch, Discrete(3), [0.5], "cannot hold the value 0.5"),
        (spaces.flatten_batch, Box(0, 1, (2, 3)), np.zeros((2, 3)), "expected a batch of"),
        (spaces.flatten_batch, Sequence(Discrete(2)), ((), ()), "varying size"),
        (spaces.unflatten_batch, Discrete(3), np.zeros(3), r"shape \(n, 3\)"),
        (spaces.unflatten_batch, Discrete(2), [[0, np.nan]], "NaN"),
        (spaces.batch, Box(0, 255, (1,), np.uint8), [[256]], "cannot hold the value 256"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(space, batch)
