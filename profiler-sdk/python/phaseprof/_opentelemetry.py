"""Keeps the ids of OpenTelemetry's current span on the thread."""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

from . import _native


@functools.cache
def follow_opentelemetry() -> None:
    """From now on, samples and waits carry the ids of OpenTelemetry's current span."""
    import asyncio

    current_span = importlib.import_module("opentelemetry.trace").get_current_span
    contexts = importlib.import_module("opentelemetry.context.contextvars_context")

    def take_ids() -> None:
        ids = current_span().get_span_context()
        _native.set_span(ids.trace_id, ids.span_id)

    def then_take_ids(change: Callable[..., Any]) -> Callable[..., Any]:
        def changed(*args: Any, **kwargs: Any) -> Any:
            result = change(*args, **kwargs)
            loop = asyncio._get_running_loop()
            if loop is None or isinstance(loop, asyncio.BaseEventLoop):
                take_ids()
            else:
                _warn_of_loop()
            return result

        return changed

    owner = contexts.ContextVarsRuntimeContext
    owner.attach, owner.detach = then_take_ids(owner.attach), then_take_ids(owner.detach)

    # Each step of a task is a `Handle`, which runs in the task's own context.
    run = asyncio.Handle._run

    def run_with_ids(handle: Any) -> None:
        handle._context.run(take_ids)
        try:
            run(handle)
        finally:
            take_ids()

    asyncio.Handle._run = run_with_ids  # type: ignore[method-assign,assignment]
    take_ids()


@functools.cache
def _warn_of_loop() -> None:
    warnings.warn(
        "phaseprof cannot follow this event loop's tasks, so their samples get no trace ids:"
        " use asyncio's own loop",
        RuntimeWarning,
        stacklevel=1,
    )
