"""A pytest plugin: replays the operator calls that a kernel's tests make from a GPU graph.

It uses only Torch's graph API, which stands for CUDA graphs and for hipGraph alike.
"""

import importlib
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

pytest = importlib.import_module("pytest")
torch = importlib.import_module("torch")
pytree = importlib.import_module("torch.utils._pytree")
DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

Tensor = Any
CALLS_PER_OPERATOR = 8  # Each with other shapes, types or constants.


def tensors_in(value: Any) -> list[Tensor]:
    return [x for x in pytree.tree_leaves(value) if isinstance(x, torch.Tensor)]


def copy_of(value: Any) -> Any:
    """Copies whole storages, so that strides and aliasing stay as they are."""
    storages: dict[int, Any] = {}

    def copy(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in storages:
            storages[storage.data_ptr()] = storage.clone()
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return tensor.new_empty(0).set_(storages[storage.data_ptr()], *layout)

    return pytree.tree_map_only(torch.Tensor, copy, value)


def compact(tensor: Tensor) -> Tensor:
    """The tensor without its broadcast repeats, which cannot be written."""
    return tensor[tuple(slice(None) if step else slice(1) for step in tensor.stride())]


def change_values(arguments: Any, written: list[Tensor]) -> None:
    """Integers may be indices and host tensors are captured by value, so both stay."""
    for tensor in tensors_in(arguments):
        if tensor.is_cuda and tensor.is_floating_point():
            values = compact(tensor).float() * 0.5
            # An output may be read as well, so its poison is an ordinary number.
            is_output = any(tensor is other for other in written)
            compact(tensor).copy_(torch.full_like(values, 0.375) if is_output else values)


def poison(tensor: Tensor) -> None:
    """Writes what torch.empty holds under `filled_allocations`."""
    if tensor.is_floating_point() or tensor.is_complex():
        compact(tensor).fill_(float("nan"))
    else:
        compact(tensor).fill_(True if tensor.dtype == torch.bool else torch.iinfo(tensor.dtype).max)


@contextmanager
def filled_allocations() -> Iterator[None]:
    """Makes the parts of a result that an operator never writes comparable."""
    enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)


def agree(first: list[Tensor], second: list[Tensor]) -> bool:
    """Allows for atomics, whose order changes the rounding."""
    for a, b in zip(first, second, strict=True):
        if a.shape != b.shape:
            return False
        if not a.is_floating_point():
            if not torch.equal(a, b):
                return False
        elif a.numel() > 0:
            error = 1e-4 if a.element_size() >= 4 else 2e-2
            scale = float(b.float().nan_to_num(0, 0, 0).abs().mean())
            if not torch.allclose(a.float(), b.float(), error, error * scale, equal_nan=True):
                return False
    return True


def written_by(operator: Any, args: Any, kwargs: Any) -> list[Tensor]:
    parameters = operator._schema.arguments
    values = {**dict(zip((p.name for p in parameters), args, strict=False)), **kwargs}
    return tensors_in(
        [values.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
    )


def run_eagerly(operator: Any, call: Any) -> list[Tensor]:
    args, kwargs = copy_of(call)
    with filled_allocations():
        return tensors_in([operator(*args, **kwargs), args, kwargs])


def capture(operator: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # Lazy set-up, such as a library's workspace for this stream, is allowed before capture.
        run_eagerly(operator, (args, kwargs))
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            result = operator(*args, **kwargs)
        finally:
            graph.capture_end()
    torch.cuda.synchronize()
    return graph, result


def judge(operator: Any, call: Any) -> tuple[str, str]:
    """Gives "passed", "failed" or "undecided", and why."""
    changed = copy_of(call)
    change_values(changed, written_by(operator, *changed))
    try:
        expected = run_eagerly(operator, changed)
        if not agree(run_eagerly(operator, changed), expected):
            return "undecided", "two eager runs differ"
    except RuntimeError as error:
        return "undecided", f"it refuses the changed inputs: {error}"

    static = copy_of(call)
    try:
        graph, result = capture(operator, *static)
    except RuntimeError as error:
        return "failed", f"it cannot be captured: {error.__context__ or error}"
    for tensor in tensors_in(result):
        poison(tensor)
    for tensor, source in zip(tensors_in(static), tensors_in(changed), strict=True):
        tensor.untyped_storage().copy_(source.untyped_storage())
    graph.replay()
    torch.cuda.synchronize()
    if not agree(tensors_in([result, *static]), expected):
        return "failed", "the replay differs from an eager run, as when a launch misses the stream"
    return "passed", ""


class Checker(DispatchMode):  # type: ignore[misc]
    def __init__(self, namespace: str) -> None:
        super().__init__()
        self.namespace = namespace
        self.verdicts: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)

    def __torch_dispatch__(
        self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        call = (args, kwargs or {})
        on_gpu = [x for x in tensors_in(call) if x.is_cuda and x.numel() > 0]
        if (
            getattr(operator, "namespace", None) != self.namespace
            or not on_gpu
            or any(type(x) not in (torch.Tensor, torch.nn.Parameter) for x in on_gpu)
            or torch.cuda.is_current_stream_capturing()
        ):
            return operator(*args, **call[1])
        seen = self.verdicts[operator.name().partition("::")[2]]
        signature = repr(pytree.tree_map_only(torch.Tensor, lambda x: (x.dtype, *x.shape), call))
        original = (
            copy_of(call) if signature not in seen and len(seen) < CALLS_PER_OPERATOR else None
        )
        # A call that raises is one that the test wants refused.
        result = operator(*args, **call[1])
        if original is not None:
            with (
                torch.no_grad(),
                torch.cuda.device(on_gpu[0].device),
                torch.random.fork_rng([on_gpu[0].device]),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore")
                seen[signature] = judge(operator, original)
        return result


class Plugin:
    def __init__(self) -> None:
        self.checker = Checker(os.environ["KBUILD_OPS_ID"])

    def statuses(self) -> set[str]:
        return {status for seen in self.checker.verdicts.values() for status, _ in seen.values()}

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_call(self) -> Iterator[None]:
        with self.checker:
            yield

    def pytest_sessionfinish(self, session: Any) -> None:
        if "failed" in self.statuses() or "passed" not in self.statuses():
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("graph capture")
        for name, seen in sorted(self.checker.verdicts.items()):
            passed = sum(status == "passed" for status, _ in seen.values())
            terminalreporter.line(f"{name}: {passed} of {len(seen)} calls replay correctly")
            for signature, (status, reason) in seen.items():
                if status != "passed":
                    terminalreporter.line(f"  {status}: {reason.splitlines()[0]}: {signature}")
        if not self.statuses() & {"passed", "failed"}:
            terminalreporter.line("failed: no call of this build's operators could be checked")


def pytest_configure(config: Any) -> None:
    if not torch.cuda.is_available():
        raise pytest.UsageError("--graph-capture needs a GPU, and this Torch sees none")
    config.pluginmanager.register(Plugin())
