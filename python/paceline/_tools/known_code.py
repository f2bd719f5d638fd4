"""Records the installed versions of the layers that run natively.

Run `python -m paceline._tools.known_code` after adding a layer to a table, or with a new release
of a library installed. Keep the new digests only if the changes to the code have been read, and
tests/vectorize passes.
"""

import json
import pkgutil

from paceline._accelerate import code, recognise, wrappers


def main() -> None:
    digests = json.loads(code.DIGESTS_FILE.read_text())
    functions = [name for table in wrappers.FUNCTIONS.values() for name in table]
    makers = [name.rpartition(".")[0] for name in functions]
    classes = [*recognise.known_bases(), *recognise.known_wrappers(), *wrappers.RUNNING_MEANS]
    for name in (*classes, *makers):
        if name.startswith("paceline."):
            continue
        try:
            code.record(pkgutil.resolve_name(name), digests)
        except (ImportError, AttributeError) as error:
            print(f"left out {name}: {error}")
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(digests.items()))
    code.DIGESTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
