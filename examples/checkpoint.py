"""Training that survives preemption: it saves when it is warned, and carries on from there when it is run again.

    fairwarp submit --requeue --signal USR1@60 --grace 2m -- python checkpoint.py
"""
import os
import signal
import sys

warned = False


def on_warning(*_):
    global warned
    warned = True


# Set before the slow imports, since USR1 kills a program that has no handler for it.
signal.signal(signal.SIGUSR1, on_warning)

import torch  # noqa: E402

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
CHECKPOINT = "checkpoint.pt"


class Batches(torch.utils.data.Dataset):
    def __getitem__(self, step):
        inputs = torch.randn(256, 64, generator=torch.Generator().manual_seed(step))
        return step, inputs, inputs.sum(dim=1, keepdim=True)


def main():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    optimizer = torch.optim.Adam(model.parameters())
    first_step = 0
    if os.path.exists(CHECKPOINT):
        saved = torch.load(CHECKPOINT)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first_step = saved["next_step"]
    print(f"starting at step {first_step}", flush=True)

    loader = torch.utils.data.DataLoader(Batches(), batch_size=None, sampler=range(first_step, STEPS), num_workers=2)
    for step, inputs, targets in loader:
        if warned:
            # Written under another name first, so that a kill in the middle leaves the last checkpoint whole.
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "next_step": step}
            torch.save(state, f"{CHECKPOINT}.new")
            os.replace(f"{CHECKPOINT}.new", CHECKPOINT)
            sys.exit(f"saved at step {step}")
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
    print(f"final loss {loss.item():.8f}")


if __name__ == "__main__":
    main()
