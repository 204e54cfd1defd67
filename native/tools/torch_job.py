"""The hardware check's PyTorch job: it trains a small transformer in bf16 on random data."""

import os
import signal
import threading
import time
from typing import Callable

import torch
from check_job import DEVICE, main, repeat, say, try_allocator

STEPS_PER_UNIT = 2
# Enough work in each kernel to keep a large GPU busy from Python.
BATCH, TOKENS, WIDTH = (32, 512, 1024) if DEVICE == "cuda" else (2, 16, 64)


def trainer(wrap: Callable[[torch.nn.Module], torch.nn.Module] = lambda model: model) -> Callable[[], None]:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
    model = wrap(torch.nn.TransformerEncoder(layer, 2).to(DEVICE))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    inputs, targets = torch.randn(2, BATCH, TOKENS, WIDTH, device=DEVICE)
    # Cards from before Ampere have no bf16.
    precision = torch.float16 if DEVICE == "cuda" and torch.cuda.get_device_capability()[0] < 8 else torch.bfloat16

    def run_unit() -> None:
        for _ in range(STEPS_PER_UNIT):
            optimizer.zero_grad()
            with torch.autocast(DEVICE, precision):
                loss = torch.nn.functional.mse_loss(model(inputs), targets)
            loss.backward()
            optimizer.step()
        if not torch.isfinite(loss).item():
            raise SystemExit("The loss is not finite.")

    return run_unit


def hello() -> None:
    if DEVICE == "cuda" and not torch.cuda.is_available():
        raise SystemExit(f"PyTorch {torch.__version__} cannot use the GPU.")
    trainer()()
    say(version=str(torch.__version__))


def work(seconds: float) -> None:
    repeat(seconds, trainer())


def graph(seconds: float) -> None:
    matrix = torch.randn(2048, 2048, device=DEVICE)
    total = torch.zeros((), device=DEVICE)

    def step() -> None:
        for _ in range(10):
            torch.mm(matrix, matrix)
        total.add_(1)

    # Work must have run once, on a side stream, before it can be captured.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)

    def run_unit() -> None:
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            step()
        total.zero_()
        for _ in range(10):
            captured.replay()
        if total.item() != 10:
            raise SystemExit(f"A graph was replayed 10 times but ran {total.item()} times.")

    repeat(seconds, run_unit)


def memory(under_bytes: float, over_bytes: float) -> None:
    def borrow(size: int) -> None:
        torch.ones(size, dtype=torch.uint8, device=DEVICE)[-1].item()

    name = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or "caching allocator"
    try_allocator(name, under_bytes, over_bytes, borrow, lambda error: isinstance(error, torch.cuda.OutOfMemoryError))


def keep(seconds: float, size: float) -> None:
    woken = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: woken.set())
    kept = torch.full((int(size),), 7, dtype=torch.uint8, device=DEVICE)
    run_unit = trainer()
    run_unit()
    say(units=1, atSeconds=time.monotonic())
    woken.wait(seconds)
    run_unit()
    say(intact=kept.min().item() == kept.max().item() == 7)


def profile() -> None:
    run_unit = trainer()
    run_unit()
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profiler:
        run_unit()
    say(profiledKernels=sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profiler.events()))
    # Long enough for the hook to notice if the profiler has taken its records.
    repeat(4, run_unit)


if __name__ == "__main__":
    main(hello, work, graph, memory, keep, profile)
