"""The commands of `paceline`."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
from tqdm import tqdm

from paceline import __version__, _core
from paceline._backends.native.family import families
from paceline._families.tools import TOOLS
from paceline._launch import command
from paceline._make import ids as _ids
from paceline._make.registry import list_envs
from paceline._tools import keywords
from paceline._tools.bench import targets
from paceline._tools.bench.command import compare, describe
from paceline._tools.bench.contest import Settings
from paceline._tools.factories import verify_factory
from paceline._tools.verify import verify

#: Names that a command may have as a flag, and that `--set` then points to.
_FLAGS = ("num_envs", "num_threads", "rounds", "seconds", "seed", "steps")
#: Native envs check their own keywords. Only this one takes a text that could mean `None`.
_NATIVE_DEFAULTS: dict[str, Any] = {"preprocessing": ""}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 0 is success, 1 a difference from the reference, and 2 a refused request."""
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] == "run":  # The program's arguments are not ours to parse.
        return command.run(argv[1:])
    arguments = _parser().parse_args(argv)
    try:
        return arguments.run(arguments) or 0
    except BrokenPipeError:
        # The reader has seen enough. This keeps Python from failing again on its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (gymnasium.error.Error, ImportError, OSError, TypeError, ValueError) as error:
        print(f"paceline: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="paceline", description="Fast vector environments.")
    parser.add_argument("--version", action="version", version=f"paceline {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    commands.add_parser("run", help=command.HELP)

    listing = commands.add_parser("list", help="list the ids of the native envs")
    listing.add_argument("family", nargs="?", choices=list(families()))
    listing.set_defaults(run=lambda arguments: print("\n".join(list_envs(arguments.family))))

    bench = commands.add_parser("bench", help="time an env beside the installed peers")
    bench.add_argument(
        "id",
        help="an env id, module:factory or file.py:factory. For a Python env, "
        "a backend is recommended.",
    )
    _add_env_options(bench, num_envs=64)
    bench.add_argument("--rounds", type=_count, default=5, help="timed rounds (default: 5)")
    bench.add_argument("--seconds", type=_seconds, default=1.0, help="per round (default: 1)")
    bench.add_argument("--no-peers", action="store_true", help="time paceline alone")
    bench.add_argument("--json", action="store_true", help="print the results as JSON")
    bench.set_defaults(run=_bench)

    check = commands.add_parser(
        "verify", help="compare a native env or a factory with its reference"
    )
    check.add_argument(
        "id", nargs="?", help="an env id, module:factory or file.py:factory; with --all, a family"
    )
    check.add_argument("--all", action="store_true", help="cover that whole family, or all")
    _add_env_options(check, num_envs=2)
    check.add_argument("--steps", type=_count, default=500, help="steps to take (default: 500)")
    check.add_argument("--seed", type=int, default=0)
    check.set_defaults(run=_verify)

    for tools in TOOLS.values():
        tools.add_commands(commands)
    return parser


def _add_env_options(parser: argparse.ArgumentParser, num_envs: int) -> None:
    parser.add_argument("--num-envs", type=_count, default=num_envs, help=f"(default: {num_envs})")
    parser.add_argument("--num-threads", type=_count, help="(default: all cores)")
    parser.add_argument(
        "--set",
        type=_keyword,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a keyword for the env or its pool, such as preprocessing=sb3; may be repeated",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"expected a positive number, got {text!r}")
    return float(text)


def _keyword(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    key = key.strip().replace("-", "_")
    if not equals or not key.isidentifier():
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, got {text!r}")
    return key, value.strip()


def _keywords(arguments: argparse.Namespace, defaults: dict[str, Any]) -> dict[str, Any]:
    """What `--set` gives an env with these defaults."""
    for key, text in arguments.set:
        if key in _FLAGS and key in arguments and not {key, "**"} & defaults.keys():
            raise ValueError(f"{key} has its own flag: use --{key.replace('_', '-')} {text}")
    return keywords.read(arguments.set, defaults)


def _bench(arguments: argparse.Namespace) -> None:
    cores = arguments.num_threads or _core.available_cores()
    settings = Settings(arguments.num_envs, cores, arguments.rounds, arguments.seconds)
    is_native = _ids.find_native(arguments.id) is not None
    kwargs = _keywords(arguments, _NATIVE_DEFAULTS if is_native else targets.find(arguments.id)[1])
    report = compare(arguments.id, settings, kwargs, peers=not arguments.no_peers)
    print(json.dumps(report, indent=2, default=repr) if arguments.json else describe(report))


def _verify(arguments: argparse.Namespace) -> int:
    if not arguments.all:
        if arguments.id is None:
            raise ValueError("name an env id, or pass --all")
        names_a_file = ":" in arguments.id or arguments.id.lower().endswith(".py")
        if names_a_file and _ids.find_native(arguments.id) is None:
            return _verify_factory(arguments)
        ids = [arguments.id]
    elif arguments.id is None:
        ids = [env_id for tools in TOOLS.values() for env_id in tools.verified_ids()]
    else:
        family = families().get(arguments.id) or _ids.require_native(arguments.id)[0]
        ids = TOOLS[family.name].verified_ids()
    # Here num_threads may be given in either way.
    kwargs = _keywords(arguments, {**_NATIVE_DEFAULTS, "num_threads": 0})
    agree: list[bool] = []
    reasons: dict[str, None] = {}
    for env_id in tqdm(ids, unit="env", leave=False, disable=None):
        try:
            difference = verify(env_id, **_play_flags(arguments) | kwargs)
        except (ImportError, ValueError) as error:  # The installed libraries may lack a reference.
            reasons[str(error)] = None
            continue
        agree.append(difference is None)
        tqdm.write(_verdict(env_id, arguments.steps, difference))
    for reason in reasons:
        print(f"paceline: {reason}", file=sys.stderr)
    if len(ids) > 1:
        rest = f" {len(ids) - len(agree)} could not be compared." if reasons else ""
        print(f"{sum(agree)} of {len(agree)} envs agree.{rest}")
    return 1 if not all(agree) else 2 if reasons else 0


def _verify_factory(arguments: argparse.Namespace) -> int:
    function, defaults = targets.find(arguments.id)
    kwargs, flags = _keywords(arguments, defaults), _play_flags(arguments)
    explanation, difference = verify_factory(arguments.id, function, kwargs, **flags)
    print(explanation, _verdict(arguments.id, arguments.steps, difference), sep="\n")
    return int(difference is not None)


def _play_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("num_envs", "num_threads", "steps", "seed")}


def _verdict(name: str, steps: int, difference: str | None) -> str:
    if difference is None:
        return f"{name} agrees with its reference over {steps} steps"
    return f"{name} DIFFERS at {difference}"
