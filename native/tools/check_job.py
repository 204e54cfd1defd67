"""What the hardware check's Python jobs share. src/check/programs.ts describes their modes and what they print."""

import json
import os
import sys
import time
from typing import Callable

# Set to "cpu", the scripts' own logic can be tried on a machine with no GPU.
DEVICE = os.environ.get("FAIRWARP_CHECK_DEVICE", "cuda")


def say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def repeat(seconds: float, run_unit: Callable[[], None]) -> None:
    """`run_unit` returns when the GPU has finished. Its first call compiles and loads, so that is not timed."""
    run_unit()
    units = 0
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        run_unit()
        units += 1
        say(units=units, atSeconds=time.monotonic())


def try_allocator(
    name: str,
    under_bytes: float,
    over_bytes: float,
    borrow: Callable[[int], None],
    is_out_of_memory: Callable[[Exception], bool],
) -> None:
    def answer(size: float) -> str:
        try:
            borrow(int(size))
        except Exception as error:
            return "refused" if is_out_of_memory(error) else f"{type(error).__name__}: {error}"[:200]
        return "granted"

    say(allocator=name, answers=[answer(size) for size in (under_bytes, over_bytes, under_bytes)])


def main(*modes: Callable[..., None]) -> None:
    {mode.__name__: mode for mode in modes}[sys.argv[1]](*map(float, sys.argv[2:]))
