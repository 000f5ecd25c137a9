"""More PyTorch jobs, unlike those of jobs.py, so that vramp is not tuned to six programs.

python more_jobs.py JOB [--warmup N] [--steps N] [--verify]
"""

import itertools
import random
from typing import Any

import torch
from torch import nn

import jobs
from jobs import Step


def adapters() -> Step:
    """LoRA on the frozen 1B-parameter model, with gradients summed over two batches of any length."""
    import peft

    config = peft.LoraConfig(r=16, lora_alpha=32, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
    model = peft.get_peft_model(jobs.llama(22, 2048, 32), config, autocast_adapter_dtype=False)
    batch_loss = jobs.language_loss(model, 4, 384, 1000)

    def loss() -> torch.Tensor:
        first = batch_loss() / 2
        first.backward()
        return first.detach() + batch_loss() / 2

    return jobs.trainer(model, loss)


def graph_net() -> Step:
    """Message passing on a random graph of another size in every step."""
    width, degree, classes = 512, 8, 40
    with torch.device(jobs.DEV):
        layers = nn.ModuleList(
            nn.ModuleList([*(nn.Linear(width, width) for _ in range(3)), nn.LayerNorm(width)])
            for _ in range(12)
        )
        head = nn.Linear(width, classes)

    def loss() -> torch.Tensor:
        count = random.randint(14_000, 24_000)
        nodes = torch.randn(count, width, device=jobs.DEV)
        sources, targets = torch.randint(0, count, (2, degree * count), device=jobs.DEV)
        for send, receive, mix, norm in layers:
            edges = send(nodes).index_select(0, sources) + receive(nodes).index_select(0, targets)
            edges = mix(edges.relu_())
            nodes = norm(nodes.index_add(0, targets, edges, alpha=1 / degree))
        return nn.functional.cross_entropy(head(nodes), torch.randint(0, classes, (count,), device=jobs.DEV))

    return jobs.trainer(nn.ModuleList([layers, head]), loss)


def convolutions(inputs: int, outputs: int) -> nn.Module:
    layers = []
    for width in (inputs, outputs):
        layers += [
            nn.Conv2d(width, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(True),
        ]
    return nn.Sequential(*layers)


def unet() -> Step:
    """A U-Net that segments images, and is evaluated on a larger batch after every third step."""
    side, widths = 512, (64, 128, 256, 512, 1024)
    levels = list(itertools.pairwise(widths))
    with torch.device(jobs.DEV):
        stem, head = convolutions(3, widths[0]), nn.Conv2d(widths[0], 1, 1)
        downs = [nn.Sequential(nn.MaxPool2d(2), convolutions(narrow, wide)) for narrow, wide in levels]
        ups = [nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in reversed(levels)]
        joins = [convolutions(wide, narrow) for narrow, wide in reversed(levels)]
    model = nn.ModuleList([stem, *downs, *ups, *joins, head])

    def loss(batch: int) -> torch.Tensor:
        images = torch.randn(batch, 3, side, side, device=jobs.DEV)
        masks = (images[:, :1] > 0).float()
        with torch.autocast(jobs.DEV, torch.bfloat16):
            features, skips = stem(images), []
            for down in downs:
                skips.append(features)
                features = down(features)
            for up, join in zip(ups, joins, strict=True):
                features = join(torch.cat([skips.pop(), up(features)], 1))
            return nn.functional.binary_cross_entropy_with_logits(head(features).float(), masks)

    train = jobs.trainer(model, lambda: loss(16))
    numbers = itertools.count(1)

    def step() -> Any:
        result = train()
        if next(numbers) % 3 == 0:
            model.eval()
            with torch.no_grad():
                result += jobs.witness(loss(24)).item()
            model.train()
        return result

    return step


JOBS = {job.__name__: job for job in (adapters, graph_net, unet)}

if __name__ == "__main__":
    jobs.main(JOBS)
