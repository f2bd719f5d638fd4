"""Values for the bytes of RAM that decide a game's score, lives and end."""

import json
from pathlib import Path

RULES = json.loads((Path(__file__).parents[1] / "rust/atari/data/scoring.json").read_text())

# The bytes that the rules outside the table look at, and values that mean something to them.
SPECIAL = {
    "adventure": "b9", "alien": "83 85 87 89 8b", "backgammon": "80 81 8e 8f",
    "beam_rider": "85 8c",
    "boxing": "92 93", "casino": "9e d3", "darkchambers": "ca d5", "enduro": "ab ac ad",
    "et": "e5", "gravitar": "81 84", "hangman": "f1", "haunted_house": "82 99", "klax": "a8 b3",
    "miniature_golf": "87 88 af", "othello": "c0", "pitfall": "80", "qbert": "88",
    "riverraid": "c0 cd cf d1 d3 d5 d7", "star_gunner": "87", "superman": "e2 e3",
    "tennis": "c5 c6 c7 c8", "tic_tac_toe_3d": "e1 9a", "video_checkers": "80 a2",
    "video_chess": "e1 ee", "video_cube": "a0 db", "wizard_of_wor": "86 88",
    "word_zapper": "cf dc de",
}  # fmt: skip
TELLING = [0, 1, 2, 3, 4, 5, 6, 7, 8, 0x0F, 0x10, 0x12, 0x44, 0x58, 0x59, 0x80, 0x82, 0x99, 0xA0]
TELLING += [0xAA, 0xC0, 0xF1, 0xFE, 0xFF]


def satisfying(test):
    address, view, comparison, number = test
    number += comparison == "!="
    if view == "bcd":
        return address, min(number // 10 * 16 + number % 10, 255)
    return address, number * (view & -view) % 256


def injections(game, rng):
    """Random values in the bytes that are scored, and now and then a whole condition made true."""
    rules = RULES[game]
    conditions = rules.get("end", []) + [rules[k] for k in ("zero_if", "lives_if") if k in rules]
    terms = rules.get("score", []) + rules.get("lives", []) + [t for c in conditions for t in c]
    addresses = [term[0] for term in terms] + [int(a, 16) for a in SPECIAL.get(game, "").split()]
    while True:
        if conditions and rng.random() < 0.04:
            changes = dict(map(satisfying, conditions[rng.integers(len(conditions))]))
        else:
            values = rng.choice(TELLING, 2) if rng.random() < 0.5 else rng.integers(256, size=2)
            changes = dict(zip(rng.choice(addresses, 2), values, strict=True))
        yield {address - 128: value for address, value in changes.items() if address < 256}
