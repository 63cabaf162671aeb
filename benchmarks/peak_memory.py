"""The peak memory of a process and its children. As a script, it times a command.

python benchmarks/peak_memory.py identity-eval demo
"""

import contextlib
import subprocess
import sys
import threading
import time

import psutil


class PeakMemory:
    def __init__(self):
        self.gigabytes = 0.0
        self._done = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._done.set()

    def _watch(self):
        root = psutil.Process()
        while not self._done.wait(0.25):
            with contextlib.suppress(psutil.NoSuchProcess):
                total = sum(process.memory_info().rss for process in (root, *root.children(recursive=True)))
                self.gigabytes = max(self.gigabytes, total / 1e9)


if __name__ == "__main__":
    started = time.monotonic()
    with PeakMemory() as memory:
        code = subprocess.call(sys.argv[1:])
    print(f"exit {code}, {time.monotonic() - started:.0f} s, peak {memory.gigabytes:.2f} GB")
