"""ale-py's env as a base env."""

from typing import Any

from paceline import _core
from paceline._accelerate.base import Base, Fields, NotKnownError, NotNowError
from paceline._backends.native.family import NativeEnvConfig
from paceline._families.atari import games, own_emulator
from paceline._families.atari.chain import ChainBase
from paceline._families.atari.pipelines import MAX_FRAMES
from paceline._versions import ATARI_ENTRY_POINTS


class AleBase(ChainBase):
    def __init__(self, name: str, fields: Fields):
        # Older releases lack some of these.
        fields.expect(**dict.fromkeys({"continuous", "sound_obs"} & fields.values.keys(), False))
        for mode in {"render_mode", "_render_mode"} & fields.values.keys():
            fields.check(mode, lambda mode: mode != "human")
        super().__init__(name, fields, *read_game(fields))

    def variant(self) -> dict[str, Any]:
        own, cartridge = self.fields.values, games.cartridge(self._ale._name)
        given = {"mode": own.get("_game_mode"), "difficulty": own.get("_game_difficulty")}
        valid = {"mode": cartridge["modes"], "difficulty": cartridge["difficulties"]}
        return {name: value for name, value in given.items() if value in valid[name]}


class FourValueBase(AleBase):
    """The env of ale-py 0.7, for gym before 0.26. It is done one step after its game is over."""

    def __init__(self, name: str, fields: Fields):
        fields.expect(_render_mode=None)  # Otherwise each info has a picture.
        super().__init__(name, fields)

    def config(self) -> NativeEnvConfig:
        config = super().config()
        config.engine_config["four_values"] = True
        return config

    def finish(self, result: Any) -> Any:
        observation, *outcome, info = super().finish(result)
        # A reset gives the observation alone, and a step has no flag for truncation.
        return (observation, *outcome[:2], info) if outcome else observation


class OwnAtariBase(ChainBase):
    """The env of `paceline.make`. Its `ale` is a view into a pool of one."""

    def __init__(self, name: str, fields: Fields):
        given, options = fields.take("_keywords"), fields.take("_envs")._backend.options
        extras = ("continuous", "sound_obs", "scale_obs", "clip_reward", "max_episode_steps")
        if given["preprocessing"] != "none" or any(map(given.get, extras)) or options.reset_pool:
            raise NotKnownError("is native by itself, and cannot join a pool")
        if options.record_episode_statistics:
            raise NotKnownError("keeps statistics of its own")
        _check_action_count(fields, len(fields.take("_action_set")))
        names = ("game", "rom_dir", "full_action_space", "frameskip", "obs_type")
        super().__init__(name, fields, fields.take("_ale"), {key: given[key] for key in names})
        fields.add_state("_envs", "_pool", "_slot", other_holders=float("inf"))

    def push(self, slot: _core.NativeSlot) -> None:
        if not self.env._can_hand_over():
            raise NotNowError("has not been reset, or has no generator of numpy's default kind")
        super().push(slot)

    def pull(self, slot: _core.NativeSlot) -> None:
        super().pull(slot)
        # The env's snapshots carry the count of the time limit that `make` put around it.
        limits = (own.fields for own in self._layers if hasattr(own.fields.layer, "_saved_by_env"))
        steps = next((limit.values["_elapsed_steps"] for limit in limits), slot.progress()[0])
        self.fields.values["_slot"].go_on_from(steps)


def _check_action_count(fields: Fields, count: int) -> None:
    fields.check_actions(lambda space: getattr(space, "n", None) == count)


def read_game(fields: Fields) -> tuple[Any, dict[str, Any]]:
    """The env's emulator, which is now ours, and the keywords that shape a step."""
    own_emulator.take_over(fields)
    ale = fields.take("ale")
    if ale._name is None:
        raise NotKnownError("has a game or a setting that needs ale-py's own emulator")
    cartridge = games.cartridge(ale._name)
    minimal, legal = cartridge["minimal_actions"], games.legal_actions(cartridge)
    actions = [getattr(action, "value", action) for action in fields.take("_action_set")]
    fields.add_state("_action_set")  # It is a list, which a program could change in place.
    if actions not in (minimal, legal):
        raise NotKnownError("has a changed _action_set")
    _check_action_count(fields, len(actions))
    return ale, {
        "game": ale._name,
        "rom_dir": ale.getString("rom_file") or None,
        "full_action_space": actions != minimal,
        "frameskip": fields.check("_frameskip", _is_frameskip),
        "obs_type": fields.check("_obs_type", lambda name: name in ("rgb", "grayscale", "ram")),
    }


def _is_frameskip(skip: Any) -> bool:
    bounds = skip if type(skip) is tuple and len(skip) == 2 else [skip]
    plain = all(type(bound) is int and 1 <= bound <= MAX_FRAMES for bound in bounds)
    return plain and (len(bounds) == 1 or bounds[0] < bounds[1])


BASES: dict[str, type[Base]] = {
    **dict.fromkeys([*ATARI_ENTRY_POINTS, "ale_py.env.gym:AtariEnv"], AleBase),
    "gym.envs.atari.environment:AtariEnv": FourValueBase,
    "paceline.envs:AtariEnv": OwnAtariBase,
}
