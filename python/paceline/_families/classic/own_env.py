"""The classic control envs of `paceline.make` as base envs."""

from collections.abc import Hashable

from paceline import _core
from paceline._accelerate.base import Fields, NotKnownError, NotNowError
from paceline._families.classic.recognition import WHOLE_STATE, ParametersBase
from paceline._families.classic.systems import SYSTEMS


class OwnClassicBase(ParametersBase):
    """The env has a pool of one. Its state moves between that and the pool that it runs in."""

    steps_alone = True

    def __init__(self, name: str, fields: Fields):
        super().__init__(name, fields)
        backend = fields.take("_envs")._backend
        system = SYSTEMS.get(backend.envs.requests[0].spec.entry_point)
        options, self._config = backend.options, backend.config
        if system is None or options.record_episode_statistics or options.reset_pool:
            raise NotKnownError("is native by itself, and cannot join a pool")
        if self._config.engine_config["max_steps"] is not None:
            raise NotKnownError("has a time limit of its own")
        fields.check_actions(lambda space: space == self._config.action_space)
        self.observations = self._config.observation_space
        self.draws = "steps" if fields.take("_draws_in_steps") else "resets"
        self._parameters = {key: backend.pool.get(key)[0] for key in system.parameters}
        fields.add_state("_envs", "_pool", "_slot", other_holders=float("inf"))

    def pool_key(self) -> Hashable:
        return self.name, self._config.engine

    def push(self, slot: _core.NativeSlot) -> None:
        own = self.fields.values["_slot"]
        if not self.env._can_hand_over() or own.progress()[2]:
            raise NotNowError("has no running episode, or has a state that the program holds")
        slot.go_on_from(own.progress()[0])
        super().push(slot)
        slot.set(WHOLE_STATE, own.get(WHOLE_STATE))

    def pull(self, slot: _core.NativeSlot) -> None:
        super().pull(slot)
        own = self.fields.values["_slot"]
        own.go_on_from(slot.progress()[0])
        own.set(WHOLE_STATE, slot.get(WHOLE_STATE))
        if slot.progress()[2] and (header := slot.header()):
            own.set_header(header)  # It has terminated, and now refuses to step.
