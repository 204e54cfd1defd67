"""The hardware check's job of two ranks, which train one transformer on two GPUs and exchange its gradients."""

import os
import tempfile
import time

import torch
import torch.distributed as distributed
from check_job import DEVICE, main, say
from torch_job import trainer

RANKS = 2


def run_rank(rank: int, meeting_place: str, seconds: float) -> None:
    if DEVICE == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if DEVICE == "cuda" else "gloo"
    distributed.init_process_group(backend, init_method=f"file://{meeting_place}", rank=rank, world_size=RANKS)
    run_unit = trainer(torch.nn.parallel.DistributedDataParallel)
    run_unit()
    units = 0
    until = time.monotonic() + seconds
    goes_on = torch.ones(1, device=DEVICE)
    while goes_on.item():
        run_unit()
        units += 1
        if rank == 0:
            say(units=units, atSeconds=time.monotonic())
        # A rank that stopped by its own clock would leave the other waiting for ever.
        distributed.broadcast(goes_on.fill_(time.monotonic() < until), src=0)
    distributed.destroy_process_group()


def work(seconds: float) -> None:
    # The ranks are on one machine, and should listen on no other interface.
    os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        torch.multiprocessing.spawn(run_rank, (os.path.abspath(f"{folder}/meeting"), seconds), nprocs=RANKS)


if __name__ == "__main__":
    main(work)
