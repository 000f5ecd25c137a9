"""A small PyTorch job for the manual's examples. It needs about 2 GiB of GPU memory."""

import torch


def main() -> None:
    torch.manual_seed(0)
    layers = [layer for _ in range(24) for layer in (torch.nn.Linear(1024, 1024), torch.nn.Tanh())]
    model = torch.nn.Sequential(*layers).cuda()
    batch = torch.randn(16384, 1024, device="cuda")
    for step in range(3):
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.1 * weight.grad
        model.zero_grad()
        print(f"step {step}: loss {loss.item():.6f}")


if __name__ == "__main__":
    main()
