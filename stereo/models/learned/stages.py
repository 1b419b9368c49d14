"""A stage of the learned method is a plain torch function, which may have faster forms.

The function is the specification, what is traced and exported, and the tests' oracle. The package
`accelerated` adds the faster forms. Nothing else knows of them.
"""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from stereo.ops._registration import is_eager

Arguments = ParamSpec("Arguments")
Output = TypeVar("Output")
Form = TypeVar("Form", bound=Callable[..., Any])


class Stage(Generic[Arguments, Output]):
    """A decorator. The function's first argument has a `device`, which chooses the form."""

    def __init__(self, plain: Callable[Arguments, Output]) -> None:
        self.plain = plain
        self.forms: dict[str, Callable[..., Output | None]] = {}

    def on(self, device_type: str) -> Callable[[Form], Form]:
        """Add a form with the same arguments. It returns None for those that it cannot serve."""

        def add(form: Form) -> Form:
            self.forms[device_type] = form
            return form

        return add

    def __call__(self, *arguments: Arguments.args, **options: Arguments.kwargs) -> Output:
        first: Any = arguments[0]
        form = self.forms.get(first.device.type) if is_eager() else None
        output = form(*arguments, **options) if form else None
        return self.plain(*arguments, **options) if output is None else output
