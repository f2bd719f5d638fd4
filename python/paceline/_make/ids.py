"""From an id, in any spelling, to a spec and the native family that runs it."""

import contextlib
import difflib
import importlib
import re

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.families import FAMILIES
from paceline._backends.native.families.base import Family


def find_native(env_id: str | EnvSpec) -> tuple[Family, EnvSpec] | None:
    """The family and spec of an id that has a native env."""
    if not isinstance(env_id, (str, EnvSpec)):
        raise gymnasium.error.Error(f"Invalid id type: {type(env_id)}. Expected `str` or `EnvSpec`")
    if isinstance(env_id, str):
        # What gymnasium has under this id counts first: the user may have replaced the env.
        registered = gymnasium.registry.get(env_id)
        for family in FAMILIES.values():
            spec = family.resolve(env_id)
            if spec is not None:
                if registered is None:
                    return family, spec
                return find_native(registered)
        latest = _latest_version(env_id)
        return None if latest is None else find_native(latest)
    families = (family for family in FAMILIES.values() if family.serves(env_id))
    return None if env_id.additional_wrappers else next(((f, env_id) for f in families), None)


def _latest_version(env_id: str) -> str | None:
    """The id that one without a version stands for, as in gymnasium."""
    if re.search(r"-v\d+$", env_id) or env_id in gymnasium.registry:
        return None
    name = env_id.rpartition(":")[2]
    versions = (re.fullmatch(rf"{re.escape(name)}-v(\d+)", known) for known in _known_ids())
    numbers = [int(match[1]) for match in versions if match]
    return f"{env_id}-v{max(numbers)}" if numbers else None


def _known_ids() -> list[str]:
    return [*(i for family in FAMILIES.values() for i in family.specs()), *gymnasium.registry]


def find_registered(env_id: str | EnvSpec) -> EnvSpec:
    """Gymnasium's spec of an id."""
    native = find_native(env_id)
    if native is not None and (own := native[0].python_spec(native[1])):
        return own
    if isinstance(env_id, EnvSpec):
        return env_id
    if native is not None and env_id not in gymnasium.registry:
        # The reference's package registers its ids when it is imported.
        with contextlib.suppress(ImportError):
            importlib.import_module(re.split(r"[.:]", str(native[1].entry_point))[0])
    try:
        return gymnasium.envs.registration._find_spec(env_id)
    except gymnasium.error.UnregisteredEnv as error:
        meant = _nearest(env_id) if native is None else None
        if meant is None:
            raise
        raise type(error)(f"No env has the id {env_id!r}. Did you mean {meant!r}?") from None


def _nearest(env_id: str) -> str | None:
    def name(full: str) -> str:
        return re.sub(r"^(.*[:/])?(procgen-)?|-v\d+$|[^a-z0-9]", "", full.lower())

    known = _known_ids()
    if f"ALE/{env_id}" in known:  # EnvPool's spelling.
        return f"ALE/{env_id}"
    names = difflib.get_close_matches(name(env_id), {name(i) for i in known}, n=1, cutoff=0.75)
    matches = [i for i in known if name(i) in names]
    if re.search(r"-v\d+$|/", env_id):
        matches = difflib.get_close_matches(env_id, matches, n=1, cutoff=0)
    return matches[0] if matches else None


def require_native(env_id: str | EnvSpec) -> tuple[Family, EnvSpec]:
    found = find_native(env_id)
    if found is None:
        find_registered(env_id)  # It raises for an id that does not exist at all.
        raise ValueError(f"{env_id} has no native env; `paceline list` shows the ids that do")
    return found
