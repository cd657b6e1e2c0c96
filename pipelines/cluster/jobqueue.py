"""Many nodes: an MMD test on Dask workers that SLURM starts.

    python jobqueue.py X.zarr Y.zarr result.json --jobs 8 --cores 16 --memory 16GB

Run it where the compute nodes can reach it, such as a login node. Run it again to go on from its checkpoint.
"""

import argparse
import json
import shutil
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster

import streamtu as tu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("x")
    parser.add_argument("y")
    parser.add_argument("result", type=Path)
    parser.add_argument("--jobs", type=int, default=4, help="SLURM jobs, with one worker each")
    parser.add_argument("--cores", type=int, default=16, help="for each job")
    parser.add_argument("--memory", default="16GB", help="for each job")
    parser.add_argument("--walltime", default="01:00:00")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--interface", help="the network interface to listen on, such as ib0")
    options = parser.parse_args()

    dask.config.set({"distributed.scheduler.no-workers-timeout": "12h"})  # jobs may wait in the queue
    cluster = SLURMCluster(
        cores=options.cores,
        processes=1,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        interface=options.interface,
        # By default Dask has workers hand freed memory back at once, so every chunk would fault its pages in afresh.
        job_script_prologue=["export MALLOC_TRIM_THRESHOLD_=64000000 MALLOC_MMAP_THRESHOLD_=32000000"],
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    )
    checkpoint = Path(f"{options.result}.checkpoint")
    with cluster, cluster.get_client() as client:
        cluster.scale(jobs=options.jobs)
        result = tu.u_test(
            (options.x, options.y), tu.MMD(), engine=tu.Engine(client, checkpoint=checkpoint, progress=True)
        )
    options.result.write_text(json.dumps(result.to_dict(), indent=2))
    shutil.rmtree(checkpoint)
    print(result)


if __name__ == "__main__":
    main()
