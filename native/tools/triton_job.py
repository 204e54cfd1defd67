"""The hardware check's Triton job: its autotuner times a matrix product at several sizes of tile, and picks one."""

import triton
import triton.language as tl

import torch
from check_job import DEVICE, main, say

SIDE = 2048 if DEVICE == "cuda" else 128
TILES = (16, 32, 64, 128)


@triton.autotune([triton.Config({"TILE": tile}) for tile in TILES], key=["attempt"])
@triton.jit(do_not_specialize=["attempt"])
def multiply(left, right, product, attempt, SIDE: tl.constexpr, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    steps = tl.arange(0, 32)
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, SIDE, 32):
        from_left = tl.load(left + rows * SIDE + start + steps[None, :])
        from_right = tl.load(right + (start + steps[:, None]) * SIDE + columns)
        total += tl.dot(from_left, from_right)
    tl.store(product + rows * SIDE + columns, total)


def tune(attempts: float) -> None:
    left, right = torch.randn(2, SIDE, SIDE, dtype=torch.float16, device=DEVICE)
    product = torch.empty(SIDE, SIDE, device=DEVICE)
    for attempt in range(int(attempts)):
        multiply[lambda meta: (SIDE // meta["TILE"],) * 2](left, right, product, attempt, SIDE=SIDE)
        if not torch.allclose(product, left.float() @ right.float(), rtol=0.02, atol=0.5):
            raise SystemExit("Triton's product is wrong.")
        # Each timing is a list of quantiles, of which the first is the median.
        timings = {config.kwargs["TILE"]: quantiles[0] for config, quantiles in multiply.configs_timings.items()}
        say(chosen=str(multiply.best_config.kwargs["TILE"]), milliseconds=timings)


main(tune)
