"""PyTorch programs that are compiled, or captured into CUDA graphs."""

from typing import Any

import torch
from printout import ROUNDS, Arrays, in_rounds
from torch_common import DEVICE, WIDTH, mix, run, working_set


def layer(a: Any, b: Any, weight: Any) -> Any:
    hidden = torch.tanh(b @ weight) + a
    return hidden * hidden.square().mean(-1, keepdim=True).rsqrt()


def new_weight() -> Any:
    return torch.randn(WIDTH, WIDTH, device=DEVICE) / WIDTH**0.5


def compiled() -> Arrays:
    weight, function = new_weight().requires_grad_(), torch.compile(layer, fullgraph=True)

    def step(a: Any, b: Any) -> Any:
        result = function(a, b, weight)
        result.backward(b)
        return result.detach()

    return [*in_rounds(working_set(), step, rounds=2), weight.grad]


def reduce_overhead() -> Arrays:
    from torch._inductor.cudagraph_trees import get_manager

    weight, function = new_weight(), torch.compile(layer, fullgraph=True, mode="reduce-overhead")

    def step(a: Any, b: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return function(a, b, weight).clone()

    buffers = in_rounds(working_set(), step, rounds=2)
    manager = get_manager(0, create_if_none_exists=False)
    assert manager and list(manager.get_roots()), "PyTorch recorded no graph"
    return buffers


def explicit_graphs() -> Arrays:
    buffers, weight = working_set(), new_weight()
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        layer(buffers[0], buffers[1], weight)
    graphs = [torch.cuda.CUDAGraph() for _ in buffers[::2]]
    for graph, a, b in zip(graphs, buffers[::2], buffers[1::2], strict=True):
        with torch.cuda.graph(graph, pool=pool, stream=stream):
            a.copy_(layer(a, b, weight))
    for _ in range(ROUNDS):
        for graph in graphs:
            graph.replay()
        in_rounds(buffers, lambda a, b: a.copy_(mix(a, b)), rounds=1)
    return buffers


if __name__ == "__main__":
    run(compiled, reduce_overhead, explicit_graphs)
