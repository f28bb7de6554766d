"""Run one trial: `python -m benchmarks.trials REQUEST_JSON RESULT_FILE`."""

import json
import pkgutil
import sys
from pathlib import Path

from benchmarks.trials.measuring import Effort, Missing


def main(request_json: str, result_file: str) -> None:
    request = json.loads(request_json)
    trial = pkgutil.resolve_name(f"benchmarks.trials.{request['function']}")
    try:
        result = {"figures": trial(Effort(**request["effort"]), *request["arguments"])}
    except Missing as reason:
        result = {"missing": str(reason)}
    # A file, because the peers write freely to standard output.
    Path(result_file).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
