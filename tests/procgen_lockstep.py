"""Our engine and the official one, stepped side by side and compared in everything."""

import struct

import numpy as np

import paceline
from paceline._families.procgen import FAMILY, options, reference

ENTITY = np.dtype(
    [(name, "<f4") for name in ("x", "y", "vx", "vy", "rx", "ry")]
    + [("type", "<i4"), ("rest", "<i4", 19), ("health", "<f4"), ("tail", "<i4", 4)]
)
#: The kinds of entity, and of cell, that a player heads for or shoots at.
TARGET_ENTITIES = {
    "bigfish": [2],
    "bossfight": [2],
    "caveflyer": [1, 3],
    "chaser": [2, 6],
    "climber": [1],
    "coinrun": [20, 5],
    "dodgeball": [4, 5],
    "fruitbot": [7, 11, 12],
    "heist": [1, 2, 9],
    "jumper": [1],
    "leaper": [1, 5],
    "miner": [6],
    "ninja": [1],
    "plunder": [7],
    "starpilot": [4, 7, 8, 9],
}
TARGET_CELLS = {"chaser": [1002], "coinrun": [1, 18], "maze": [2], "miner": [2], "ninja": [6]}
#: Where the agent must be, from its target, to hit it with action 9.
FIRING_PLACES = {"bossfight": (0, -5), "plunder": (0, -2), "starpilot": (-3, 0)}
#: A game's own counter, as its distance from the end of a state, and a value close to a win.
NEARLY_WON = {"bigfish": (12, 29), "plunder": (32, 19)}


def official(game, seed, count=1, **kwargs):
    return reference.Game(options.parse(FAMILY.resolve(game), kwargs), seed, count)


class State:
    """Views of the fields of an official state, through which it can be edited."""

    def __init__(self, state):
        self.bytes = bytearray(state)
        at = reference.limit_offset(state)
        self.limit, self.time = (self.view("<i4", at + offset, 1) for offset in (0, 36))
        self.entities = self.view(ENTITY, at + 52, struct.unpack_from("<i", state, at + 48)[0])
        at += 52 + self.entities.nbytes + 80
        at += 4 + struct.unpack_from("<i", state, at)[0] + 36
        self.width, _, cells = struct.unpack_from("<3i", state, at)
        self.cells = self.view("<i4", at + 12, cells)

    def view(self, dtype, offset, count):
        return np.frombuffer(self.bytes, dtype, count, offset)


def edited(game, state, rng):
    """The state with the agent at something that matters, or late in its episode."""
    state = State(state)
    agent = state.entities[:1]
    entities = state.entities[np.isin(state.entities["type"], TARGET_ENTITIES.get(game, []))]
    cells = np.flatnonzero(np.isin(state.cells, TARGET_CELLS.get(game, [])))
    places = [(cell % state.width + 0.5, cell // state.width + 0.5) for cell in cells[-6:]]
    places += list(zip(entities["x"], entities["y"], strict=True))
    choice = rng.random()
    if choice < 0.1:
        state.time[0] = max(state.time[0], rng.choice([495, state.limit[0] - 3]))
    elif choice < 0.3 and game in NEARLY_WON:
        state.view("<i4", len(state.bytes) - NEARLY_WON[game][0], 1)[0] = NEARLY_WON[game][1]
    elif choice < 0.3 and game == "chaser":
        pellets, eaten = (state.view("<i4", len(state.bytes) - end, 1) for end in (16, 12))
        eaten[0] = pellets[0] - 1
    elif choice < 0.3 and game == "miner":
        state.cells[np.isin(state.cells, [2, 4])] = 100
    elif choice < 0.3 and game == "bossfight":
        state.entities["health"][1] = 1
        state.view("<i4", len(state.bytes) - 44, 1)[0] = 0  # The shield is down.
    elif choice < 0.3 and game == "dodgeball":
        state.entities["rest"][state.entities["type"] == 4, 3] = 1  # The enemies are doomed.
    elif places:
        place = np.array(places[rng.integers(len(places))], float)
        if game not in ("chaser", "maze", "miner") and rng.random() < 0.6:
            place += FIRING_PLACES.get(game, rng.uniform(-1.5, 1.5, 2))
        agent["x"], agent["y"] = place.clip(
            0.5, [state.width - 0.5, len(state.cells) / state.width - 0.5]
        )
    return bytes(state.bytes)


def compare(game, steps, seed=0, edit_every=12, state_every=1, **kwargs):
    """Play with held random actions and edited states. Returns how many levels were completed."""
    envs = paceline.make_vec(game, autoreset_mode="SameStep", num_threads=1, **kwargs)
    theirs, rng = official(game, seed, **kwargs), np.random.default_rng(seed)
    (frames, info), wins, action = envs.reset(seed=seed), 0, 4
    for step in range(steps):
        where = f"{game} {kwargs}, seed {seed}, step {step}"
        if step % state_every == 0:
            ours, expected = envs.get_attr("state")[0].tobytes(), theirs.get_state()
            assert ours == expected, f"{where}: {_difference(ours, expected)}"
        assert (frames == theirs.frames).all(), f"{where}: the frames differ"
        assert all(info[name] == value for name, value in theirs.infos.items()), where
        if edit_every and rng.integers(edit_every) == 0:
            state = edited(game, theirs.get_state(), rng)
            theirs.set_state(state)
            envs.set_attr("state", [np.frombuffer(state, np.uint8)])
        if rng.random() < 0.4:
            action = rng.integers(15) if rng.random() < 0.8 else 9
        abandons = rng.random() < 0.01
        if abandons:
            envs.set_attr("abandon_level", [True])
        theirs.act(-1 if abandons else action)
        frames, reward, terminated, truncated, info = envs.step([action])
        assert (reward, terminated | truncated) == (theirs.rewards, theirs.firsts), where
        wins += int(info["prev_level_complete"][0])
    return wins


def _difference(ours, theirs):
    pairs = enumerate(zip(ours, theirs, strict=False))
    at = next((at for at, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
    field = at - (at - len(theirs)) % 4
    return (
        f"the states differ {at - reference.limit_offset(theirs)} bytes after the time limit and "
        f"{len(theirs) - at} before the end: {ours[field:][:4]}, not {theirs[field:][:4]}"
    )
