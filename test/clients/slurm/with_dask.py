"""Scales a cluster up, computes on it, and scales it down."""
import json
import os
import subprocess
import time

from dask_jobqueue import SLURMCluster
from distributed import Client


def queued():
    return subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split()


with SLURMCluster(cores=1, memory="1GB", queue="work", account="lab", walltime="00:10:00", log_directory="dask",
                  nanny=False, worker_extra_args=["--host", "127.0.0.1", "--no-dashboard"],
                  scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}) as cluster:
    with Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=90)
        listed = queued()
        workers = client.run(lambda: os.environ["SLURM_JOB_ID"])
        total = sum(client.gather(client.map(lambda number: number * number, range(100))))
        cluster.scale(0)
        while queued():
            time.sleep(0.2)
print(json.dumps({"listed": sorted(listed), "workers": sorted(workers.values()), "total": total}))
