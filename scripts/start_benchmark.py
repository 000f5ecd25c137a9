"""Times what `vramp run` adds to the start of each process that uses no GPU. It needs none itself."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from statistics import median

LIMIT_MS = 2


def milliseconds(command: list[str], env: dict[str, str]) -> float:
    """Processor time. These programs wait for nothing, and a busy machine distorts it less than the clock."""
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, env), 0)
    if status:
        sys.exit(f"{command[0]} failed with wait status {status}")
    return (usage.ru_utime + usage.ru_stime) * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vramp", default="target/release/vramp", metavar="PATH", help="(%(default)s)")
    parser.add_argument("--runs", type=int, default=300, metavar="N", help="of each kind (%(default)s)")
    args = parser.parse_args()
    plain = {**os.environ, "VRAMP_BACKEND": "cpu"}
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    under = json.loads(
        subprocess.check_output([args.vramp, "run", "-q", sys.executable, "-c", show], env=plain)
    )
    worst = 0.0
    for name, *arguments in (["true"], ["bash", "-c", ":"], [sys.executable, "-c", ""]):
        command = [shutil.which(name) or name, *arguments]
        # The two take turns, so that a busy machine slows both.
        pairs = [(milliseconds(command, plain), milliseconds(command, under)) for _ in range(args.runs)]
        added = median(slow - fast for fast, slow in pairs)
        least = min(slow for _, slow in pairs) - min(fast for fast, _ in pairs)
        alone = median(fast for fast, _ in pairs)
        print(f"{os.path.basename(name):8} {alone:6.2f} ms, and {added:.2f} ms more ({least:.2f} at best)")
        worst = max(worst, added)
    return worst >= LIMIT_MS


if __name__ == "__main__":
    sys.exit(main())
