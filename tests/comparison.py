"""The comparer that all tests use."""

import numpy as np


def assert_same(ours, theirs, tolerance=0.0, where="value"):
    """Fail unless the two are equal in type, keys, dtype, shape and every value.

    Only the value of an episode's wall time, `t` beside `r` and `l`, is left out. Floats may
    differ by `tolerance`, both relative and absolute. NaN equals NaN.
    """
    if type(ours) is not type(theirs):
        raise AssertionError(f"{where} is {_describe(ours)}, expected {_describe(theirs)}")
    if isinstance(theirs, dict):
        if ours.keys() != theirs.keys():
            raise AssertionError(f"{where} has the keys {list(ours)}, expected {list(theirs)}")
        for key, value in theirs.items():
            if key == "t" and {"r", "l"} <= theirs.keys():
                assert_same(ours[key] * 0, value * 0, where=f"{where}['t']")
            else:
                assert_same(ours[key], value, tolerance, f"{where}[{key!r}]")
    elif isinstance(theirs, (list, tuple)):
        if len(ours) != len(theirs):
            raise AssertionError(f"{where} has {len(ours)} items, expected {len(theirs)}")
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, tolerance, f"{where}[{index}]")
    elif isinstance(theirs, float) or hasattr(theirs, "__array__"):
        _assert_same_array(np.asarray(ours), np.asarray(theirs), tolerance, where)
    elif ours != theirs:
        raise AssertionError(f"{where} is {ours!r}, expected {theirs!r}")


def _assert_same_array(ours, theirs, tolerance, where):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        raise AssertionError(f"{where} is {_describe(ours)}, expected {_describe(theirs)}")
    if theirs.dtype == object:
        assert_same(list(ours.flat), list(theirs.flat), tolerance, where)
    elif ours.tobytes() != theirs.tobytes():  # Much faster than numpy's own assertions.
        if tolerance and theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=where)


def _describe(value):
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}{list(value.shape)}"
    return f"the {type(value).__name__} {value!r:.200}"
