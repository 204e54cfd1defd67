"""Trains on every rank until the file `enough` exists. Rank 0 keeps a checkpoint, from which a later run goes on."""
import os
import time

import torch
import torch.distributed as dist

rank = int(os.environ["SLURM_PROCID"])
dist.init_process_group("gloo", rank=rank, world_size=int(os.environ["SLURM_NTASKS"]))
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
step = 0
if os.path.exists("checkpoint"):
    step, weights = torch.load("checkpoint")
    model.load_state_dict(weights)
print(f"rank {rank} on {os.environ['SLURMD_NODENAME']} pid {os.getpid()} from step {step}", flush=True)

shared = torch.nn.parallel.DistributedDataParallel(model)
enough = torch.zeros(1)
while not enough.item():
    # The mean of the ranks' gradients is 2, so the weight shows how many steps all of them have taken together.
    shared(torch.tensor([[1.0 + 2 * rank]])).sum().backward()
    with torch.no_grad():
        model.weight += model.weight.grad
    model.zero_grad()
    step += 1
    if rank == 0:
        torch.save((step, model.state_dict()), "checkpoint.new")
        os.replace("checkpoint.new", "checkpoint")
        enough[0] = os.path.exists("enough")
    dist.broadcast(enough, 0)
    time.sleep(0.2)
print(f"rank {rank} ended at step {step} with weight {model.weight.item():.0f}", flush=True)
dist.destroy_process_group()
