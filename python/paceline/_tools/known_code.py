"""Records the installed versions of the layers that `vectorize` knows.

Run `python -m paceline._tools.known_code` after adding a layer to the table, or with a new release
of a library installed. Keep the new digests only if the changes to the code have been read, and
tests/vectorize passes.
"""

import json
import pkgutil

from paceline._accelerate import code, known


def main() -> None:
    digests = json.loads(code.DIGESTS_FILE.read_text()) if code.DIGESTS_FILE.exists() else {}
    for name in (*known.BASES, *known.WRAPPERS, known.RUNNING_MEAN, known.RESCALE_BOX):
        try:
            code.record(pkgutil.resolve_name(name), digests)
        except ImportError as error:
            print(f"left out {name}: {error}")
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(digests.items()))
    code.DIGESTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
