"""Adam, with loss scaling and gradient clipping."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from bench.tasks.network import Network


class Optimiser:
    """Calls torch's fused kernel itself: `torch.optim.Optimizer` spends most of a second on imports.

    It has what `GradScaler` asks of an optimiser.
    """

    _step_supports_amp_scaling = True

    def __init__(self, network: Network) -> None:
        recipe, device = network.recipe, network.device
        self.recipe, self._on_gpu = recipe, device.is_cuda
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        body = [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]
        new = {id(parameter) for parameter in network.encoder.added_parameters()}
        groups = [
            ([p for p in body if p.ndim > 1 and id(p) not in new], 1.0, recipe.weight_decay),
            ([p for p in body if p.ndim <= 1 and id(p) not in new], 1.0, 0.0),
            ([*network.head.parameters(), *(p for p in body if id(p) in new)], recipe.head_lr_factor, 0.0),
        ]
        self.param_groups: list[dict[str, Any]] = [
            # A graph reads the learning rate from the GPU.
            {"params": own, "factor": factor, "decay": decay, "lr": torch.zeros((), device=device.where)}
            for own, factor, decay in groups
        ]
        self._moments = ["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * (recipe.optimizer == "amsgrad")]
        self.state = {
            parameter: {"step": torch.zeros((), device=device.where)}
            | {name: torch.zeros_like(parameter) for name in self._moments}
            for group in self.param_groups
            for parameter in group["params"]
        }
        # Under bf16 too, since autocast runs cuDNN's recurrent layers in fp16 whatever it is asked for.
        self.scaler = torch.amp.GradScaler(
            device.where.type, enabled=device.is_cuda and device.dtype != torch.float32
        )

    def moments(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self.state.values()))}

    def restore(self, moments: dict[str, Any], scaler: dict[str, Any]) -> None:
        """Take a checkpoint's moments and loss scale. Each moment stays laid out as its parameter is now."""
        for number, state in enumerate(self.state.values()):
            for name, stored in moments["state"].get(number, {}).items():
                state[name].copy_(stored)
        self.scaler.load_state_dict(scaler)

    def set_rate(self, rate: float) -> None:
        for group in self.param_groups:
            scaled = rate * group["factor"]
            group["lr"] = group["lr"].fill_(scaled) if self._on_gpu else scaled

    def descend(self, loss: Tensor) -> None:
        as_torchs: Any = self
        self.scaler.scale(loss).backward()
        if self.recipe.max_grad_norm:
            self.scaler.unscale_(as_torchs)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.max_grad_norm, foreach=True)
        self.scaler.step(as_torchs)
        self.scaler.update()
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            used = [parameter for parameter in group["params"] if parameter.grad is not None]
            states = [self.state[parameter] for parameter in used]
            means, squares, peaks, steps = (
                [state[name] for state in states if name in state]
                for name in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step")
            )
            adam(
                *(used, [parameter.grad for parameter in used], means, squares, peaks, steps),
                fused=True,
                capturable=self._on_gpu,
                grad_scale=getattr(self, "grad_scale", None),
                found_inf=getattr(self, "found_inf", None),
                decoupled_weight_decay=self.recipe.optimizer == "adamw",
                amsgrad=bool(peaks),
                beta1=0.9,
                beta2=0.999,
                lr=group["lr"],
                weight_decay=group["decay"],
                eps=1e-8,
                maximize=False,
            )
