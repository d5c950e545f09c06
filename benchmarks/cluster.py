"""What a cluster's client keeps of one large job."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from bench import check
from pictures import focus_stack

import fuselet
from fuselet.files.route import is_delegated

SIDE = 20_000


@contextmanager
def two_workers():
    import distributed

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    commands = f"scheduler --port {port}", *[f"worker {address} --nthreads 1 --no-nanny"] * 2
    dask = Path(sys.executable).with_name("dask")
    running = [subprocess.Popen([dask, *f"{own} {local}".split()], stderr=subprocess.DEVNULL) for own in commands]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield address
    finally:
        for process in running:
            process.kill()


@check
def cluster(bench):
    """fuse, a 400 MP colour pair, Zarr to Zarr, on two worker processes: the client's share of the processor time"""
    import zarr

    paths, small = [bench.scratch / f"{k}.zarr" for k in range(2)], [bench.scratch / f"small{k}.zarr" for k in range(2)]
    for path, little, tile in zip(paths, small, focus_stack((1000, 1000), 2), strict=True):
        zarr.create_array(little, data=np.tile(tile, (3, 3, 1)), chunks=(1000, 1000, 3))
        array = zarr.create_array(path, shape=(SIDE, SIDE, 3), dtype=tile.dtype, chunks=(1000, 1000, 3))
        for top in range(0, SIDE, 1000):
            array[top : top + 1000] = np.tile(tile, (1, SIDE // 1000, 1))
    with two_workers() as address:

        def spent():
            return sum(sum(own.cpu_times()[:2]) for own in psutil.Process().children())

        run = {"output": bench.scratch / "out.zarr", "scheduler": address, "overwrite": True}
        for name, rule in (("as it runs", is_delegated), ("led from the client, which shows what is serial", None)):
            with patch("fuselet.files.route.is_delegated", rule or (lambda *_: False)):
                fuselet.files.fuse(small, **run)
                start, before, clock = time.process_time(), spent(), time.perf_counter()
                fuselet.files.fuse(paths, **run)
            client, remote = time.process_time() - start, spent() - before
            yield (
                f"{name}: {time.perf_counter() - clock:.0f} s; cluster {remote:.1f} s; "
                f"client {client:.2f} s, {client / (client + remote):.1%}"
            )
