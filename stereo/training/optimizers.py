"""The recipes' optimisers. Their rate is a tensor, so that a CUDA graph can replay their step."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from stereo.runtime.devices import has_bfloat16

_ADAM_RATE = 0.25  # As a share of Muon's.
_WEIGHT_DECAY = 0.03
_FEW_CHANNELS = 3
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # The coefficients of the iteration in `orthogonalize`.
_ITERATIONS = 5


class Optimizer:
    _parts: dict[str, torch.optim.Optimizer]

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self._parameters = list(parameters.values())
        self._rate = self._parameters[0].new_zeros(())

    def set_rate(self, rate: float) -> None:
        self._rate.fill_(rate)

    def step(self) -> None:
        for part in self._parts.values():
            part.step()

    def averaged(self) -> AbstractContextManager[None]:
        """Within this, the weights are those that are scored and saved."""
        return nullcontext()

    def finish(self) -> None:
        """Set the weights to those that are scored and saved, for good."""

    def state(self) -> dict[str, Tensor]:
        return {
            f"{kind}.{index}.{name}": tensor
            for kind, part in self._parts.items()
            for index, entries in part.state_dict()["state"].items()
            for name, tensor in entries.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        # Not load_state_dict, which would also replace the rates that this object fills.
        for key, tensor in state.items():
            kind, index, name = key.split(".")
            part = self._parts[kind]
            parameter = part.param_groups[0]["params"][int(index)]
            like = torch.empty_like(parameter) if tensor.dim() else parameter.new_empty(())
            part.state[parameter][name] = like.copy_(tensor)


class MomentumSgd(Optimizer):
    def __init__(
        self, parameters: Mapping[str, Tensor], momentum: float, nesterov: bool, weight_decay: float
    ) -> None:
        super().__init__(parameters)
        options = {"weight_decay": weight_decay, "nesterov": nesterov and momentum > 0}
        sgd = torch.optim.SGD(self._parameters, self._rate, momentum, fused=True, **options)  # type: ignore[arg-type]
        self._parts = {"sgd": sgd}


class MuonWithAdam(Optimizer):
    """Muon suits the weights between hidden layers. All others go to AdamW.

    The weights of single steps score erratically on scenes unlike those of training. So what is
    validated and saved is their moving average.
    """

    def __init__(self, parameters: Mapping[str, Tensor], averaged_steps: float = 1) -> None:
        super().__init__(parameters)
        self._average = [parameter.detach().clone() for parameter in self._parameters]
        self._newest_share = 1 / max(averaged_steps, 1)
        inner = [p for name, p in parameters.items() if _is_inner(name, p)]
        outer = [p for name, p in parameters.items() if not _is_inner(name, p)]
        self._adam_rate = torch.zeros_like(self._rate)
        adam = torch.optim.AdamW(
            outer, self._adam_rate, (0.9, 0.98), fused=True, capturable=self._rate.is_cuda
        )
        self._parts = {"adam": adam}
        if inner:
            self._parts["muon"] = Muon(inner, self._rate, _WEIGHT_DECAY)

    def set_rate(self, rate: float) -> None:
        super().set_rate(rate)
        self._adam_rate.fill_(rate * _ADAM_RATE)

    def step(self) -> None:
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        super().step()
        torch._foreach_lerp_(self._average, self._weights(), self._newest_share)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        latest = [weight.clone() for weight in self._weights()]
        self.finish()
        try:
            yield
        finally:
            torch._foreach_copy_(self._weights(), latest)

    def finish(self) -> None:
        torch._foreach_copy_(self._weights(), self._average)

    def state(self) -> dict[str, Tensor]:
        return super().state() | {f"average.{i}": mean for i, mean in enumerate(self._average)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        super().restore({key: t for key, t in state.items() if not key.startswith("average.")})
        for index, mean in enumerate(self._average):  # Checkpoints of version 1 may have none.
            mean.copy_(state.get(f"average.{index}", mean))

    def _weights(self) -> list[Tensor]:
        return [parameter.detach() for parameter in self._parameters]


def _is_inner(name: str, parameter: Tensor) -> bool:
    """Whether it lies between two hidden layers, and so neither reads inputs nor gives outputs."""
    is_end = name.endswith(("convs.0.weight", "stem.weight", "head.weight"))
    return parameter.dim() > 1 and min(parameter.shape[:2]) > _FEW_CHANNELS and not is_end


class Muon(torch.optim.Optimizer):
    """The optimiser of Jordan and others (2024), for convolutions.

    torch's own takes only matrices, and runs a dozen small kernels for each. This one pads all
    weights to one shape, and orthogonalises them together.
    """

    def __init__(
        self, weights: Iterable[Tensor], lr: Tensor, weight_decay: float, momentum: float = 0.95
    ) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # A layer may be unused, as the refiner's recall is with a single pass.
            weights, rate = [each for each in group["params"] if each.grad is not None], group["lr"]
            gradients = [weight.grad for weight in weights]
            for weight in weights:
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
            velocities = [self.state[weight]["velocity"] for weight in weights]
            torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
            ahead = torch._foreach_lerp(gradients, velocities, group["momentum"])

            # Channels last, as the weights lie in memory.
            directions = [direction.movedim(1, -1) for direction in ahead]
            stack, windows = _padded_stack(directions)
            torch._foreach_copy_(windows, directions)
            torch.mul(orthogonalize(stack), rate, out=stack)
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(weights, [window.movedim(-1, 1) for window in windows])


def _padded_stack(tensors: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Zeros (N, rows, columns), and a view into them shaped like each tensor."""
    shapes = [(len(tensor), tensor[0].numel()) for tensor in tensors]
    stack = tensors[0].new_zeros((len(shapes), *map(max, zip(*shapes, strict=True))))
    windows = [
        matrix[:rows, :columns].view(tensor.shape)
        for matrix, (rows, columns), tensor in zip(stack, shapes, tensors, strict=True)
    ]
    return stack, windows


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix of (N, rows, columns) near 1; zero padding stays."""
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()
