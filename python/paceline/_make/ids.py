"""From an id, in any spelling, to a spec and the native family that runs it."""

import contextlib
import difflib
import importlib
import re
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from paceline._backends.native.family import Family, families


def find_native(env_id: str | EnvSpec) -> tuple[Family, EnvSpec] | None:
    """The family and spec of an id that has a native env."""
    if not isinstance(env_id, (str, EnvSpec)):
        raise gymnasium.error.Error(f"Invalid id type: {type(env_id)}. Expected `str` or `EnvSpec`")
    if isinstance(env_id, str):
        # What gymnasium has under this id counts first: the user may have replaced the env.
        registered = gymnasium.registry.get(env_id.rpartition(":")[2])
        for family in families().values():
            if spec := family.resolve(env_id):
                return (family, spec) if registered is None else find_native(registered)
        latest = _latest_version(env_id)
        return None if latest is None else find_native(latest)
    serving = (family for family in families().values() if family.serves(env_id))
    return None if env_id.additional_wrappers else next(((f, env_id) for f in serving), None)


def _latest_version(env_id: str) -> str | None:
    """The id that one without a version stands for, as in gymnasium."""
    if re.search(r"-v\d+$", env_id) or env_id in gymnasium.registry:
        return None
    name = env_id.rpartition(":")[2]
    versions = (re.fullmatch(rf"{re.escape(name)}-v(\d+)", known) for known in _known_ids())
    numbers = [int(match[1]) for match in versions if match]
    return f"{env_id}-v{max(numbers)}" if numbers else None


def _known_ids() -> list[str]:
    return [*(i for family in families().values() for i in family.specs()), *gymnasium.registry]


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
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
        hint = _hint(env_id) if native is None else None
        if hint is None:
            raise
        raise type(error)(f"No env has the id {env_id!r}. {hint}") from None


def python_keywords(env_id: str | EnvSpec, kwargs: dict[str, Any]) -> dict[str, Any]:
    native = find_native(env_id)
    return kwargs if native is None else native[0].python_keywords(kwargs)


def _hint(env_id: str) -> str | None:
    """What someone who typed this unknown id most likely wants."""
    known, name = set(_known_ids()), env_id.rpartition(":")[2]
    # Ids that ale-py has retired, and EnvPool's ids of Procgen, hold what is now a keyword.
    atari = re.fullmatch(r"(.+?)(-ram)?(Deterministic)?(NoFrameskip)?(-v\d)", name)
    if atari and (atari[2] or atari[3]) and (plain := atari.expand(r"\1\4\5")) in known:
        keywords = ['obs_type="ram"'] if atari[2] else []
        if atari[3]:
            keywords.append(f"frameskip={3 if atari[1] == 'SpaceInvaders' else 4}")
        if plain.startswith("ALE/"):
            keywords.append('preprocessing="none"')
        return f"The same env is {plain!r} with {', '.join(keywords)}."
    procgen = re.fullmatch(r"(\w+?)(easy|hard|extreme|memory|exploration)-v0", name.lower())
    if procgen and (plain := f"procgen-{procgen[1]}-v0") in known:
        return f'The same env is {plain!r} with distribution_mode="{procgen[2]}".'
    meant = _nearest(env_id)
    return None if meant in (None, env_id) else f"Did you mean {meant!r}?"


def _nearest(env_id: str) -> str | None:
    def name(full: str) -> str:
        return re.sub(r"^(.*[:/])?(procgen-)?|[-_ ]v\d+$|[^a-z0-9]", "", full.lower())

    known = _known_ids()
    if f"ALE/{env_id}" in known:  # EnvPool's spelling.
        return f"ALE/{env_id}"
    names = difflib.get_close_matches(name(env_id), {name(i) for i in known}, n=1, cutoff=0.75)
    matches = [i for i in known if name(i) in names]
    if not matches:
        return None
    meant = matches[0]
    if re.search(r"-v\d+$|/", env_id):
        meant = difflib.get_close_matches(env_id, matches, n=1, cutoff=0)[0]
    stem, version = meant.rpartition("-v")[0], re.search(r"[-_ ]?v(\d+)$", env_id, re.IGNORECASE)
    versions = {
        int(m[1]): m[0] for i in matches if (m := re.fullmatch(rf"{re.escape(stem)}-v(\d+)", i))
    }
    # Gymnasium keeps withdrawn versions in its registry, with a function that only raises.
    usable = {n: i for n, i in versions.items() if not _is_withdrawn(i)} or versions
    latest = usable.get(max(usable, default=0), meant)
    return usable.get(int(version[1]), latest) if version else latest


def _is_withdrawn(env_id: str) -> bool:
    creator = getattr(gymnasium.registry.get(env_id), "entry_point", None)
    return callable(creator) and creator.__module__ == "gymnasium.envs"


def require_native(env_id: str | EnvSpec) -> tuple[Family, EnvSpec]:
    found = find_native(env_id)
    if found is None:
        find_registered(env_id)  # It raises for an id that does not exist at all.
        raise ValueError(f"{env_id} has no native env; `paceline list` shows the ids that do")
    return found
