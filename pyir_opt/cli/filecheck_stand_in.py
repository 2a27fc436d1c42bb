"""A script that `pyir-checks` runs in place of FileCheck. It records the call, and succeeds.

    python filecheck_stand_in.py LOG LINE FILECHECK ARGUMENT...

It reads the input at once, since a later RUN line may overwrite the file that holds it.
"""

import argparse
import json
import os
import sys


def main() -> None:
    log, line, *command = sys.argv[1:]
    parser = argparse.ArgumentParser(prog=command[0], add_help=False, allow_abbrev=False)
    parser.add_argument("-input-file", "--input-file", type=argparse.FileType("rb"), default="-")
    options, command = parser.parse_known_args(command)
    call = {
        "line": int(line),
        "command": command,
        "folder": os.getcwd(),
        "environment": dict(os.environ),
        "input": options.input_file.read().decode(errors="surrogateescape"),
    }
    with open(log, "a") as file:
        print(json.dumps(call), file=file)


if __name__ == "__main__":
    main()
