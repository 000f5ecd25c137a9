"""PyTorch programs that deal with other processes."""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch
from printout import ROUNDS, Arrays, in_rounds
from torch import distributed
from torch_common import DEVICE, backward, mix, network, run, working_set

PATIENCE = 60


def nccl() -> Arrays:
    # torchrun gives its workers a session of their own, so killing its process group would not end this one.
    signal.alarm(2 * PATIENCE)
    distributed.init_process_group("nccl", device_id=torch.device(DEVICE, 0))

    def exchange(a: Any, b: Any) -> Any:
        received = torch.empty_like(b)
        distributed.all_to_all_single(received, b)
        return mix(a, received)

    def gather(a: Any, b: Any) -> Any:
        received = torch.empty_like(b)
        distributed.all_gather_into_tensor(received, b)
        distributed.all_reduce(received, distributed.ReduceOp.AVG)
        return mix(a, received)

    buffers = working_set()
    model = torch.nn.parallel.DistributedDataParallel(network(8))
    for step in range(2):
        backward(model, step)
        in_rounds(buffers, exchange, gather, rounds=1)
    torch.cuda.synchronize()
    distributed.destroy_process_group()
    return [*buffers, *(weight.grad for weight in model.parameters())]


def borrow(inbox: Any, outbox: Any) -> None:
    for _ in range(ROUNDS):
        a, b = inbox.get(timeout=PATIENCE)
        a.copy_(mix(a, b))
        torch.cuda.synchronize()
        del a, b
        outbox.put(None)


def shared_tensors() -> Arrays:
    context = torch.multiprocessing.get_context("spawn")
    there, back = context.Queue(), context.Queue()
    peer = context.Process(target=borrow, args=(there, back), daemon=True)
    peer.start()
    buffers = working_set()
    for _ in range(ROUNDS):
        there.put((buffers[0], buffers[9]))
        while back.empty():
            assert peer.exitcode in (None, 0), "the other process failed"
            time.sleep(0.01)
        back.get()
        in_rounds(buffers, lambda a, b: a.add_(b).sin_(), rounds=1)
    peer.join(PATIENCE)
    assert peer.exitcode == 0
    return buffers


def meet(name: str) -> None:
    """Waits until two processes have come to the folder that the second argument names."""
    folder, deadline = Path(sys.argv[2]), time.monotonic() + PATIENCE
    (folder / f"{name}.{os.getpid()}").touch()
    while len(list(folder.glob(f"{name}.*"))) < 2:
        assert time.monotonic() < deadline, "the other process did not come"
        time.sleep(0.01)


def side_by_side() -> Arrays:
    buffers = working_set()
    meet("start")
    in_rounds(buffers, mix)
    meet("end")
    return buffers


def interrupted() -> Arrays:
    """It reads its buffers until Ctrl-C, and then goes on."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    buffers = in_rounds(working_set(), mix, rounds=1)
    deadline = time.monotonic() + 20
    try:
        print("ready", flush=True)
        while time.monotonic() < deadline:
            for buffer in buffers:
                buffer.sin()
    except KeyboardInterrupt:
        return in_rounds(buffers, mix, rounds=1)
    sys.exit("no interrupt came")


if __name__ == "__main__":
    run(nccl, shared_tensors, side_by_side, interrupted)
