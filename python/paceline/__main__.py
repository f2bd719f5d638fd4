"""The `paceline` command."""

import sys


def main() -> int:
    if sys.argv[1:2] == ["run"]:  # It must not wait for the libraries that the others import.
        from paceline._launch.command import run

        return run(sys.argv[2:])
    from paceline._tools import cli

    return cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
