"""An array, a failure, and a job that checkpoints and is requeued at its time limit."""
import json
import time

import submitit


def fail():
    raise ValueError("as planned")


class Resumable:
    def __call__(self, progress):
        while progress == "fresh":
            time.sleep(0.1)
        return progress

    def checkpoint(self, progress):
        return submitit.helpers.DelayedSubmission(self, "resumed")


def result_of(job):
    # submitit asks sacct less and less often, so its files are quicker to go by.
    while not job.paths.result_pickle.exists():
        time.sleep(0.1)
    return job.result()


executor = submitit.AutoExecutor(folder="logs/%j")
executor.update_parameters(timeout_min=5, mem_gb=1, slurm_partition="dev", slurm_array_parallelism=2)
array = executor.map_array(pow, [2, 3, 4], [2, 2, 2])
failing = executor.submit(fail)
squares = [result_of(job) for job in array]
try:
    result_of(failing)
except submitit.core.utils.FailedJobError as error:
    failure = str(error)

# The warning comes ten seconds into the minute.
executor.update_parameters(timeout_min=1, slurm_signal_delay_s=50)
resumable = executor.submit(Resumable(), "fresh")
resumed = result_of(resumable)
states = [job.get_info(mode="force")["State"] for job in [*array, failing]]
print(json.dumps({"cluster": executor.cluster, "squares": squares, "failure": failure, "states": states,
                  "resumed": resumed, "resumedJob": resumable.job_id}))
