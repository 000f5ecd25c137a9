"""A PyTorch program that switches expandable segments on in its own code."""

import os

if __name__ == "__main__":
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

    from torch_common import run
    from torch_training import training

    run(training)
