"""A model that goes wrong in the way that its `fault` names."""

import os
import signal

import torch
from torch import nn

import bench


class FaultyEncoder(bench.Encoder):
    width = 4

    def __init__(self, fault):
        super().__init__()
        self.fault, self.linear = fault, nn.Linear(320, 4)

    def forward(self, samples):
        print("what a plugin prints is no message")
        if self.fault == "raises":
            raise ValueError("a bug of its own")
        if self.fault == "memory":
            torch.empty(2**50)
        if self.fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        return self.linear(samples) * float("nan")


class Faulty(bench.Model):
    name = "faulty"
    variant = "fault"

    fault: str

    def front_ends(self):
        return (bench.Waveform(),)

    def encoder(self, frames):
        return FaultyEncoder(self.fault)
