"""A round of `stratified` on a ResNet-18, over all of the rows, beside one plain epoch.

    python benchmarks/resnet.py --device cuda
    python benchmarks/resnet.py --images 1000 --side 16 --clients 3

The images are noise, which costs as much as any.
"""

import argparse
import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn

import fairhold

CLASSES, BATCH, ROUNDS = 10, 128, 4


def convolution(before, after, size, stride):
    layer = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.GroupNorm(2, after))


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.first, self.second = (
            convolution(before, after, 3, stride),
            convolution(after, after, 3, 1),
        )
        self.skip = convolution(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, rows):
        return (self.second(self.first(rows).relu()) + self.skip(rows)).relu()


def resnet18(shape, classes):
    """He et al.'s (2016), for small images, with GroupNorm as is usual in federated learning."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    return nn.Sequential(
        *(convolution(shape[0], 64, 3, 1), nn.ReLU()),
        *(Block(*pair) for pair in pairwise(widths)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, classes)),
    )


def plain_epoch(images, labels, device):
    rows = torch.from_numpy(images).permute(0, 3, 1, 2).to(device)
    labels = torch.from_numpy(labels).to(device)
    module = resnet18(rows.shape[1:], CLASSES).to(device, memory_format=torch.channels_last)
    optimiser, seconds = torch.optim.SGD(module.parameters(), 0.01, momentum=0.9), []
    for _ in range(2):
        start = time.perf_counter()
        for batch in torch.randperm(len(rows), device=device).split(BATCH):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(module(rows[batch]), labels[batch])
            loss.backward()
            optimiser.step()
        loss.item()  # waits for the device
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def our_round(images, labels, clients, device):
    """The mean of the rounds between the first and the last, which also count every row."""
    owners, ends = np.arange(len(images)) % clients, []
    settings = fairhold.Settings(
        rounds=ROUNDS, batch_size=2 * len(images), learning_rate=0.01, holdout=0.0, device=device
    )
    sites = fairhold.sites_from_images(
        {"images": images, "labels": labels, "clients": owners}, settings
    )
    fairhold.simulate(
        settings, sites=sites, module=resnet18, progress=lambda *_: ends.append(time.perf_counter())
    )
    return np.diff(ends[:-1]).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--clients", type=int, default=10)
    given, random = parser.parse_args(), np.random.default_rng(0)
    images = random.standard_normal((given.images, given.side, given.side, 3), np.float32)
    labels = random.integers(CLASSES, size=given.images)
    plain = plain_epoch(images, labels, given.device)
    ours = our_round(images, labels, given.clients, given.device)
    print(f"A plain epoch: {plain:.2f} s. A round: {ours:.2f} s, or {ours / plain:.1f} epochs.")


if __name__ == "__main__":
    main()
