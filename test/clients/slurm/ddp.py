"""One step of training on two ranks, set up from Slurm's variables as most clusters' guides do it."""
import os

import torch
import torch.distributed as dist

rank = int(os.environ["SLURM_PROCID"])
dist.init_process_group("gloo", init_method="file://" + os.environ["SLURM_TMPDIR"] + "/rendezvous", rank=rank,
                        world_size=int(os.environ["SLURM_NTASKS"]))
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
model(torch.tensor([[1.0 + 2 * rank]])).sum().backward()
print("gradient", model.module.weight.grad.item())
dist.destroy_process_group()
