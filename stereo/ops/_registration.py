"""Registers an op with torch, and calls beneath that registration where nothing needs it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_map_only

from stereo._utils.concurrency import holding

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")

_is_direct = ContextVar("is_direct", default=False)


def direct_calls() -> AbstractContextManager[None]:
    """Skip torch's dispatcher, which costs 10 µs a call and imports its compiler on the first.

    For inference only: nothing in here is seen by autograd or by tracing.
    """
    return holding(_is_direct, True)


def is_eager(*arguments: Any) -> bool:
    """Whether these are real tensors and plain numbers, and nothing traces or transforms them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or is_in_torch_dispatch_mode():
        return False
    if torch._C._are_functorch_transforms_active():  # Even on constants, they refuse our Function.
        return False
    return all(
        torch._C._has_storage(each) and each.data_ptr()
        if type(each) is Tensor
        else type(each) in (int, float, bool)
        for each in arguments
    )


def is_direct() -> bool:
    return not torch.compiler.is_compiling() and _is_direct.get()


class TorchOp(Generic[Arguments, Output]):
    """The function `name` or `_name` as the op `torch.ops.stereo.name`. It picks its backend."""

    def __init__(
        self, function: Callable[Arguments, Output], fake: Callable[..., Any], mutates: list[str]
    ) -> None:
        self._function, self._mutates = function, bool(mutates)
        name = function.__name__.removeprefix("_")
        self.op = torch.library.custom_op(f"stereo::{name}", function, mutates_args=mutates)
        self.op.register_fake(fake)
        self._with_autograd: Callable[..., Output] | None = None

    def register_gradient(
        self,
        backward: Callable[..., Any],
        keep: Callable[..., Sequence[Any]] = lambda _output, *inputs: inputs,
    ) -> None:
        """Make the op differentiable once. Of several results, only the first has a gradient.

        Args:
            backward: from that gradient and what was kept to the gradients of the first inputs.
            keep: from the result and the inputs to what `backward` needs, with the tensors first.
        """

        def remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            kept, ctx.input_count = keep(output, *inputs), len(inputs)
            ctx.save_for_backward(*(each for each in kept if isinstance(each, Tensor)))
            ctx.options = [each for each in kept if not isinstance(each, Tensor)]
            if isinstance(output, tuple):
                ctx.mark_non_differentiable(*output[1:])

        @once_differentiable
        def differentiate(ctx: Any, gradient: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
            found = backward(gradient, *ctx.saved_tensors, *ctx.options)
            found = found if isinstance(found, tuple) else (found,)
            return found + (None,) * (ctx.input_count - len(found))

        def run(ctx: Any, *arguments: Any) -> Output:
            output = self._function(*arguments)  # type: ignore[call-arg]
            remember(ctx, arguments, output)
            return output

        self.op.register_autograd(differentiate, setup_context=remember)
        methods = {"forward": staticmethod(run), "backward": staticmethod(differentiate)}
        function: Any = type(self._function.__name__, (torch.autograd.Function,), methods)
        self._with_autograd = function.apply

    def __call__(self, *arguments: Arguments.args, **options: Arguments.kwargs) -> Output:
        if is_direct():
            return self._function(*arguments, **options)
        # Through the dispatcher, a small op's way there and back takes far longer than its kernels.
        is_plain = not options and not self._mutates and is_eager(*arguments)
        if is_plain and not torch.is_grad_enabled():
            return self._function(*arguments, **options)
        if self._with_autograd is not None:
            return self._with_autograd(*arguments) if is_plain else self.op(*arguments, **options)
        # Without detaching, the result would claim a gradient that torch.compile tries to trace.
        return self.op(*tree_map_only(Tensor, _detached, arguments), **options)


def _detached(tensor: Tensor) -> Tensor:
    return tensor.detach() if tensor.requires_grad else tensor


def torch_op(
    fake: Callable[..., Any] = lambda *_: None, mutates: Sequence[str] = ()
) -> Callable[[Callable[Arguments, Output]], TorchOp[Arguments, Output]]:
    """Make a `TorchOp`. From the same arguments, `fake` gives empty tensors like the results."""
    return lambda function: TorchOp(function, fake, [*mutates])


def like_first(tensor: Tensor, *_: Any) -> Tensor:
    return tensor.new_empty(tensor.shape)


def like_inputs(_gradient: Tensor, first: Tensor, second: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    """The fake rule of a backward pass that gives the gradients of two inputs."""
    return like_first(first), like_first(second)
