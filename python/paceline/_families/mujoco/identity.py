"""The name of a model in snapshots, which is the same under every release of MuJoCo."""

import hashlib
import itertools
import pathlib
import re
import zlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

#: The fields of a compiled model that decide its physics and its tasks' rewards, by their prefix.
#: Those that releases derive in different ways are left out. Adding one renames the models in
#: which it is not zero.
_FIELDS = {
    "": "qpos0 qpos_spring exclude_signature wrap_type wrap_objid wrap_prm hfield_size hfield_data",
    "opt.": """timestep integrator solver cone iterations tolerance ls_iterations ls_tolerance
        noslip_iterations impratio gravity wind density viscosity disableflags enableflags
        disableactuator o_margin o_solref o_solimp o_friction""",
    "body_": "parentid mocapid pos quat ipos mass gravcomp",
    "jnt_": """type bodyid pos axis limited range margin stiffness stiffnesspoly springyield solref
        solimp actfrclimited actfrcrange actgravcomp""",
    "dof_": "armature damping dampingpoly frictionloss solref solimp",
    "geom_": """type bodyid dataid pos contype conaffinity condim priority friction margin gap
        solref solimp fluid adhesion surfacevel""",
    "site_": "bodyid pos quat",
    "mesh_": "vertnum facenum scale",
    "pair_": "geom1 geom2 dim friction margin gap solref solreffriction solimp adhesion",
    "eq_": "type obj1id obj2id active0 solref solimp",
    "tendon_": """num limited range margin stiffness stiffnesspoly damping dampingpoly armature
        frictionloss lengthspring solref_lim solimp_lim solref_fri solimp_fri actfrcrange""",
    "actuator_": """trntype trnid dyntype dynprm gaintype gainprm biastype biasprm gear cranklength
        ctrllimited ctrlrange forcelimited forcerange actlimited actrange actearly armature damping
        dampingpoly delay""",
}
#: What MuJoCo may compute from meshes, which some releases do in single precision.
_FROM_MESHES = ("body_mass", "body_ipos", "geom_pos", "inertia", "vertices")
#: Where a snapshot's kind begins.
_KIND_START = 20


def model_digest(model: Any) -> str:
    digest = hashlib.sha256()
    for name, values in _parameters(model):
        if model.nmesh and name in _FROM_MESHES:
            values = float(f"{np.abs(values).ravel() @ np.linspace(1, 2, values.size):.5g}")
        # Releases and processors differ in the last bits. Adding zero turns -0 into 0.
        rounded = np.round(np.asarray(values, np.float64), 9).astype("<f4") + 0
        if rounded.any():  # A release that lacks a field acts as if it were zero.
            digest.update(name.encode() + rounded.tobytes())
    return digest.hexdigest()[:12]


def _parameters(model: Any) -> Iterator[tuple[str, Any]]:
    for prefix, names in _FIELDS.items():
        owner, start = (model.opt, "") if prefix == "opt." else (model, prefix)
        yield from ((prefix + name, getattr(owner, start + name, 0)) for name in names.split())
    yield "eq_data", model.eq_data[:, :11]  # Its rows have since grown.
    # Releases choose different principal axes for a body or a mesh, so these do not depend on them.
    axes = np.zeros((model.nbody, 3, 3))
    for matrix, quaternion in zip(axes, model.body_iquat, strict=True):
        mujoco.mju_quat2Mat(matrix.reshape(9), quaternion)
    yield "inertia", np.einsum("bij,bj,bkj->bik", axes, model.body_inertia, axes)
    plain = model.geom_type != int(mujoco.mjtGeom.mjGEOM_MESH)
    yield "shapes", np.hstack([model.geom_size, model.geom_quat])[plain]
    yield "vertices", np.linalg.norm(model.mesh_vert, axis=1)


def source_digest(path: str, model: Any) -> str:
    """What early releases of paceline called a model: a digest of its XML files and its assets."""
    digest = hashlib.sha256()
    for text in _xml_texts(pathlib.Path(path), pathlib.Path(path).parent):
        digest.update(text)
    for array in (model.body_mass, model.mesh_vert, model.hfield_data):
        digest.update(np.abs(array).sum(dtype=np.float64).astype("<f4").tobytes())
    return digest.hexdigest()[:12]


def _xml_texts(path: pathlib.Path, folder: pathlib.Path) -> Iterator[bytes]:
    """A file and those that it includes, without comments and spacing."""
    text = re.sub(rb"<!--.*?-->", b"", path.read_bytes(), flags=re.DOTALL)
    yield b" ".join(re.sub(rb">\s+", b">", text).split())
    for name in re.findall(rb"""<include\s+file\s*=\s*["']([^"']+)""", text):
        places = (parent / name.decode() for parent in (folder, path.parent))
        for included in itertools.islice(filter(pathlib.Path.is_file, places), 1):
            yield from _xml_texts(included, folder)


def kind_starts_with(snapshot: bytes, beginnings: tuple[bytes, ...]) -> bool:
    return snapshot.startswith(beginnings, _KIND_START)


def renamed(snapshot: bytes, old: bytes, new: bytes) -> bytes:
    """An undamaged snapshot of the kind `old` as one of the kind `new`, which is as long."""
    start = _KIND_START
    if not snapshot.startswith(old, start) or snapshot[-4:] != _checksum(snapshot[:-4]):
        return snapshot
    content = snapshot[:start] + new + snapshot[start + len(old) : -4]
    return content + _checksum(content)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
