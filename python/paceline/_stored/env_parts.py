"""How the parts of an env that pickle cannot copy are stored: MuJoCo's, Box2D's and open logs.

Stored data refers to the `load_*` functions by name, so they keep their names and arguments.

MuJoCo's own state vector is not enough. Ant and Humanoid begin a step by reading body positions
that the last step derived, so the derived arrays are saved too.
"""

import contextlib
import csv
import functools
import os
import pickle
import pkgutil
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np

#: Large arrays that a step never changes, or computes afresh.
_SKIPPED = ("tex_", "mesh_", "skin_", "bvh_", "oct_", "efc_", "iefc_")
#: Parameters that are integers. The other integers are indices, which must never be overwritten.
_INTEGERS = ("geom_contype", "geom_conaffinity")

Fields = dict[str, Any]


def load_fields(target: Any, fields: Fields) -> None:
    vars(target).update(fields)


def load_box2d(target: Any, state: tuple[Fields, Fields]) -> None:
    """Give a new Box2D env its fields and its episode."""
    pkgutil.resolve_name("paceline._families.box2d.stand_in:load_copy")(target, *state)


def load_box2d_episode(env: Any, episode: Fields) -> Fields:
    """Give a Box2D env the `set_state` that this is for, which a patched one lacks until now."""
    pkgutil.resolve_name("paceline._families.box2d.stand_in:stand_in_of")(env)
    return episode


@functools.cache
def property_names(struct: type) -> list[str]:
    names = (name for name in dir(struct) if not name.startswith("_"))
    return [name for name in names if isinstance(getattr(struct, name), property)]


def struct_fields(struct: Any) -> Fields:
    """The floats and flags of a MuJoCo struct by name, with arrays as bytes."""
    fields: Fields = {}
    for name in property_names(type(struct)):  # type: ignore[arg-type]
        value = None if name.startswith(_SKIPPED) else getattr(struct, name)
        if isinstance(value, np.ndarray):
            if value.size and (value.dtype.char in "df?B" or name in _INTEGERS):
                fields[name] = value.tobytes()
        elif isinstance(value, float) or (name.endswith("ableflags") and isinstance(value, int)):
            fields[name] = value
    return fields


def set_struct_fields(struct: Any, fields: Fields) -> None:
    """Leaves out what this version of MuJoCo lacks, and arrays whose size depends on contacts."""
    for name, value in fields.items():
        target = getattr(struct, name, None)
        if isinstance(target, np.ndarray):
            if isinstance(value, bytes) and target.nbytes == len(value):
                target.data.cast("B")[:] = value
        elif isinstance(target, (int, float)) and target != value:
            setattr(struct, name, value)


def reduce_model(model: Any, xml_file: str | None) -> tuple[Any, ...]:
    import mujoco

    parts = pickle.dumps(model), struct_fields(model), struct_fields(model.opt)
    return load_model, (mujoco.mj_version(), xml_file, zlib.compress(pickle.dumps(parts), 1))


def load_model(version: int, xml_file: str | None, packed: bytes) -> Any:
    import mujoco
    from gymnasium.envs.mujoco.mujoco_env import __file__ as beside_assets

    compiled, fields, options = pickle.loads(zlib.decompress(packed))
    if version == mujoco.mj_version() or xml_file is None:
        return pickle.loads(compiled)
    # MuJoCo reads only the compiled models of its own version.
    path = Path(xml_file)
    if path.parts[-5:-1] == ("gymnasium", "envs", "mujoco", "assets"):
        path = Path(beside_assets).with_name("assets") / path.name
    model = mujoco.MjModel.from_xml_path(str(path))
    check_model(model, fields)
    set_struct_fields(model, fields)
    set_struct_fields(model.opt, options)
    return model


def check_model(model: Any, fields: Fields) -> None:
    for name in ("qpos0", "body_pos", "geom_pos", "jnt_pos", "site_pos"):
        if len(fields.get(name, b"")) != getattr(model, name).nbytes:
            raise ValueError("the state was saved with another MuJoCo model")


def load_data(model: Any, fields: Fields, data: Any = None) -> Any:
    import mujoco

    data = mujoco.MjData(model) if data is None else data
    set_struct_fields(data, fields)
    # This rebuilds the list of contacts, and overwrites the derived arrays on the way.
    mujoco.mj_forward(model, data)
    set_struct_fields(data, fields)
    return data


def load_view(struct: Any, name: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    return np.ndarray(shape, dtype, getattr(struct, name), offset, strides)


def reduce_log(file: Any, header_lines: int = 0) -> tuple[Any, ...]:
    """A text file that is open for writing. Its copy adds to the same file."""
    if not file.closed:
        file.flush()
        if os.name == "posix":
            import fcntl

            # The original would otherwise write over the lines that its copy adds.
            fcntl.fcntl(file, fcntl.F_SETFL, fcntl.fcntl(file, fcntl.F_GETFL) | os.O_APPEND)
    header = ""
    with contextlib.suppress(OSError), open(file.name, encoding=file.encoding, newline="") as lines:
        header = "".join(lines.readline() for _ in range(header_lines))
    return load_log, (os.path.abspath(file.name), file.encoding, header)


def load_log(path: str, encoding: str, header: str) -> Any:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        file = open(path, "a", encoding=encoding, newline="\n")  # noqa: SIM115
    except OSError as error:
        warnings.warn(f"the copy of an env keeps no log: {error}", stacklevel=1)
        return open(os.devnull, "a", encoding=encoding)
    if not file.tell():
        file.write(header)
        file.flush()
    return file


def load_results_writer(cls: Any, log: tuple[Any, ...], columns: Any) -> Any:
    """The object through which Stable-Baselines3's `Monitor` writes its file."""
    writer = cls.__new__(cls)
    writer.file_handler = load_log(*log)
    writer.logger = csv.DictWriter(writer.file_handler, fieldnames=columns)
    return writer
