"""A compiled model, and where the fields of it and of its data lie in memory.

MuJoCo's structs change with nearly every release, so the offsets are measured on live objects.
"""

import contextlib
import ctypes
import functools
import hashlib
import operator
import weakref
from typing import Any

import mujoco
import numpy as np

from paceline._backends.native.family import NotNativeError
from paceline._families.mujoco import library

#: Whether it lies in the struct itself and not in its buffer, its offset there, and its bytes.
Field = tuple[bool, int, int]

#: The arrays that tasks read, in the order of the Rust side's `Array`.
TASK_ARRAYS = """qpos qvel ctrl xpos xipos site_xpos cinert cvel cfrc_ext qfrc_actuator
    qfrc_constraint ten_length ten_velocity body_mass opt.timestep""".split()  # noqa: SIM905
#: The parts of `mjSTATE_INTEGRATION`. No release has them all.
_STATE = """time qpos qvel act history qacc_warmstart ctrl qfrc_applied xfrc_applied eq_active
    mocap_pos mocap_quat userdata plugin_state plastic""".split()  # noqa: SIM905
#: What the last frame computed on its way, and a picture or a program reads afterwards.
_DERIVED = """xquat xmat geom_xpos geom_xmat site_xmat cam_xpos cam_xmat light_xpos light_xdir
    subtree_com qacc sensordata""".split()  # noqa: SIM905
_ABSENT: Field = False, 0, 0

_in_use: "weakref.WeakValueDictionary[bytes, Blueprint]" = weakref.WeakValueDictionary()


class Blueprint:
    """The envs of this model share `original`, which nothing changes, until they need a copy."""

    def __init__(self, model: Any, data: Any):
        check_simulable(model, data)
        self.original = model
        #: The bytes of one env's data, without the arena, of which it touches little.
        self.data_bytes = _struct_offsets()[1] + data.nbuffer
        wanted = dict.fromkeys(_STATE + TASK_ARRAYS + _DERIVED)
        self._data = _fields(data, [name for name in wanted if hasattr(data, name)])
        self._model = _fields(model, _model_field_names(model))
        found = dict(self._data["named"] + self._model["named"])
        self.engine_config = {
            "library": library.functions(),
            "original": model._address,
            "model_bytes": model.nbuffer,
            "data_bytes": self.data_bytes + data.narena,
            "model": self._model,
            "data": self._data,
            "arrays": [found.get(name, _ABSENT) for name in TASK_ARRAYS],
        }

    @classmethod
    def of(cls, model: Any, data: Any) -> "Blueprint":
        """The blueprint of an equal model that is in use, or else one that takes `model` over."""
        compiled = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
        mujoco.mj_saveModel(model, None, compiled)
        key = hashlib.sha256(compiled.data).digest()
        return _in_use.get(key) or _in_use.setdefault(key, cls(model, data))

    def check_fits(self, model: Any, data: Any) -> None:
        """Refuse objects in which any field lies elsewhere, or has another size."""
        if not (
            isinstance(model, mujoco.MjModel)
            and isinstance(data, mujoco.MjData)
            and (model.nbuffer, model.narena) == (self.original.nbuffer, data.narena)
            and _arrays_match(model, model.qpos0, self._model)
            and _arrays_match(data, data.qpos, self._data)
        ):
            raise NotNativeError("its model or data has other sizes than those of its XML file")
        check_simulable(model, data)

    def changes(self, model: Any) -> dict[str, Any]:
        """The fields in which `model` differs from the original."""
        getters = {name: operator.attrgetter(name) for name, _ in self._model["named"]}
        return {
            name: np.copy(get(model))
            for name, get in getters.items()
            if np.asarray(get(model)).tobytes() != np.asarray(get(self.original)).tobytes()
        }


def array_fields(model: Any, data: Any) -> tuple[Field, ...]:
    """Where `TASK_ARRAYS` lie in some model and its data."""
    named = dict(_fields(data, TASK_ARRAYS[:-2])["named"] + _fields(model, ["body_mass"])["named"])
    return *(named.get(name, _ABSENT) for name in TASK_ARRAYS[:-1]), _struct_offsets()[2]


def borrowing_config(arrays: tuple[Field, ...]) -> dict[str, Any]:
    """The Rust side's `Blueprint` for an env that only steps in Python's objects."""
    model, data = ({"anchor": anchor, "named": []} for anchor in _struct_offsets()[:2])
    unused = {"original": 0, "model_bytes": 0, "data_bytes": 0}
    return {
        "library": library.functions(),
        "model": model,
        "data": data,
        "arrays": arrays,
        **unused,
    }


def apply_changes(model: Any, changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        setattr(*_owner(model, name), value if value.ndim else value.item())


def check_simulable(model: Any, data: Any) -> None:
    """Refuse a model whose state a snapshot would not hold whole."""
    sleeps = model.opt.enableflags & int(getattr(mujoco.mjtEnableBit, "mjENBL_SLEEP", 0))
    if not hasattr(mujoco, "mj_stateSize"):
        raise NotNativeError(f"MuJoCo {mujoco.__version__} does not say what its state is made of")
    if model.nplugin or getattr(model, "nflex", 0) or sleeps:
        raise NotNativeError("its model has plugins, flexes or sleeping bodies")
    known = sum(np.size(getattr(data, name, ())) for name in _STATE)
    if known != mujoco.mj_stateSize(model, int(mujoco.mjtState.mjSTATE_INTEGRATION)):
        raise NotNativeError(
            f"the state of MuJoCo {mujoco.__version__} has parts that it does not know"
        )


def _model_field_names(model: Any) -> list[str]:
    """Every array of the model, and every number in it that a program can set."""
    names = []
    for prefix, owner in (("", model), ("opt.", model.opt), ("stat.", model.stat)):
        for name in dir(type(owner)):
            attribute = getattr(type(owner), name)
            if isinstance(attribute, property) and not name.startswith("_"):
                value = getattr(owner, name)
                if isinstance(value, np.ndarray) or (attribute.fset and np.isscalar(value)):
                    names.append(prefix + name)
    return names


def _owner(struct: Any, name: str) -> tuple[Any, str]:
    group, _, name = name.rpartition(".")
    return getattr(struct, group) if group else struct, name


@functools.cache
def _struct_offsets() -> tuple[int, int, Any]:
    """Where any model and any data point to their first array, and the field of the time step."""
    body = "<body><joint/><geom size='1'/></body>"
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    data, anchor = mujoco.MjData(model), _pointer_offset(model, model.qpos0)
    return anchor, _pointer_offset(data, data.qpos), _number_field(model, "opt.timestep", anchor)


def _fields(struct: Any, names: list[str]) -> dict[str, Any]:
    """The Rust side's `Fields`."""
    is_data = isinstance(struct, mujoco.MjData)
    anchor = _struct_offsets()[is_data]
    start = (struct.qpos if is_data else struct.qpos0).ctypes.data
    named: list[tuple[str, Field]] = []
    for name in names:
        value = getattr(*_owner(struct, name))
        if not isinstance(value, np.ndarray):
            field = _number_field(struct, name, anchor)
        elif not value.size:
            field = None
        elif 0 <= (offset := value.ctypes.data - start) < struct.nbuffer:
            field = False, offset, value.nbytes
        elif 0 <= (offset := value.ctypes.data - struct._address) < anchor:
            field = True, offset, value.nbytes
        else:
            raise NotNativeError(f"MuJoCo {mujoco.__version__} keeps {name} in an unknown place")
        if field:
            named.append((name, field))
    return {"anchor": anchor, "named": named}


def _arrays_match(struct: Any, first: Any, fields: dict[str, Any]) -> bool:
    start = first.ctypes.data
    arrays = ((getattr(struct, name), field) for name, field in fields["named"] if not field[0])
    return all((False, array.ctypes.data - start, array.nbytes) == field for array, field in arrays)


def _pointer_offset(struct: Any, array: Any) -> int:
    """Where `struct` holds its pointer to `array`. Whole pages of it are safe to read."""
    pointer, page, start = array.ctypes.data, 4096, struct._address
    while True:
        words = np.frombuffer(ctypes.string_at(start, page - start % page), np.uintp)
        for index in np.flatnonzero(words == pointer):
            return start + int(index) * words.itemsize - struct._address
        start += words.nbytes


def _number_field(struct: Any, name: str, end: int) -> Field | None:
    """Find a number before offset `end`, by giving it two values that differ in every byte."""
    owner, name = _owner(struct, name)
    before = getattr(owner, name)
    images, probes = [], {bool: (False, True), int: (0, -1), float: (0.0, -1 / 3)}
    # An attribute that refuses these values is not a plain field.
    with contextlib.suppress(TypeError, ValueError):
        for value in probes.get(type(before), ()):
            setattr(owner, name, value)
            images.append(np.frombuffer(ctypes.string_at(struct._address, end), np.uint8))
    if images:
        setattr(owner, name, before)
    changed: Any = np.flatnonzero(images[0] != images[1]) if len(images) == 2 else []
    return (True, int(changed[0]), len(changed)) if len(changed) else None
