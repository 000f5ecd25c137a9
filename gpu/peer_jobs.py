"""`finetune_fixed` and `decode` of jobs.py, changed to save VRAM with PyTorch's and accelerate's tools.

python peer_jobs.py JOB [--warmup N] [--steps N]
"""

from typing import Any

import torch

import jobs
from jobs import Step


def save_on_cpu() -> Step:
    """`finetune_fixed`, with the tensors saved for the backward pass kept in pinned host memory."""
    model = jobs.llama(22, 2048, 32)
    plain_loss = jobs.language_loss(model, 4, 2048, 2048)

    def loss() -> torch.Tensor:
        with torch.autograd.graph.save_on_cpu(pin_memory=True):
            return plain_loss()

    return jobs.trainer(model, loss)


def checkpointing() -> Step:
    """`finetune_fixed`, with each layer computed again in the backward pass."""
    model = jobs.llama(22, 2048, 32)
    model.gradient_checkpointing_enable()
    return jobs.trainer(model, jobs.language_loss(model, 4, 2048, 2048))


def offloaded_decoder(model: Any) -> Step:
    # The model was built on the GPU only because that is quick, so its peak there does not count.
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()

    def step() -> Any:
        with torch.no_grad():
            ids = torch.randint(0, 32000, (1, 1), device=jobs.DEV)
            return jobs.witness(model(input_ids=ids, use_cache=False).logits).float().abs().mean().item()

    return step


def cpu_offload() -> Step:
    """`decode`, with every weight fetched from host memory when it is needed."""
    import accelerate

    model = jobs.llama(32, 4096, 32).eval()
    return offloaded_decoder(accelerate.cpu_offload(model, execution_device=torch.device(jobs.DEV)))


def device_map() -> Step:
    """`decode`, with the layers that fit in 8 GiB on the GPU, and the others fetched when needed."""
    import accelerate

    model = jobs.llama(32, 4096, 32).eval()
    places = accelerate.infer_auto_device_map(
        model, max_memory={0: "8GiB", "cpu": "64GiB"}, no_split_module_classes=["LlamaDecoderLayer"]
    )
    # dispatch_model leaves an offloaded weight where it finds it, which would be the GPU.
    for name, place in places.items():
        if place == "cpu":
            model.get_submodule(name).cpu()
    return offloaded_decoder(accelerate.dispatch_model(model, places))


JOBS = {job.__name__: job for job in (save_on_cpu, checkpointing, cpu_offload, device_map)}

if __name__ == "__main__":
    jobs.main(JOBS)
