"""Types at shells through real pseudo-terminals, in turns, and prints how long each key's echo took.

Usage: typist.py KEYS COMMANDS, where COMMANDS is a JSON list of argument lists. Each shell's prompt must be "ready>".
"""

import json
import os
import pty
import random
import select
import sys
import time

PATIENCE_SECONDS = 60
PAUSE_SECONDS = (0.005, 0.025)


def read_until(terminal: int, wanted: bytes) -> None:
    seen = b""
    while wanted not in seen:
        if not select.select([terminal], [], [], PATIENCE_SECONDS)[0]:
            sys.exit(f"Waited for {wanted!r}, and saw {seen!r}.")
        seen += os.read(terminal, 4096)


def open_shell(command: list[str]) -> int:
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp(command[0], command)
    read_until(terminal, b"ready>")
    return terminal


def echo_ms(terminal: int) -> float:
    time.sleep(random.uniform(*PAUSE_SECONDS))
    start = time.perf_counter()
    os.write(terminal, b"x")
    read_until(terminal, b"x")
    elapsed = time.perf_counter() - start
    os.write(terminal, b"\x7f")
    read_until(terminal, b"\b")
    return elapsed * 1000


terminals = [open_shell(command) for command in json.loads(sys.argv[2])]
rounds = [[echo_ms(terminal) for terminal in terminals] for _ in range(int(sys.argv[1]))]
print(json.dumps(list(zip(*rounds))))
