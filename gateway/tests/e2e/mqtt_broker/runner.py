"""Runs a module's scenarios side by side against one broker, and prints each one's failure, or null, as JSON."""

import json
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

PORT = int(sys.argv[1])
TIMEOUT = float(sys.argv[2])
SCENARIOS = {}


def scenario(*versions):
    """A scenario is called with a protocol level, and with a name of its own for its topics and client ids."""

    def register(function):
        for version in versions:
            name = f"{function.__name__}_v{version}"
            SCENARIOS[name] = lambda version=version, name=name: function(version, name)
        return function

    return register


def outcome(run):
    try:
        run()
    except Exception:
        return traceback.format_exc()
    return None


def main():
    with ThreadPoolExecutor(24) as pool:
        print(json.dumps(dict(zip(SCENARIOS, pool.map(outcome, SCENARIOS.values())))))
