"""Annotations that last for a `with` block, or for each call of a decorated function."""

from __future__ import annotations

import copy
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast

from . import _native, _tracks
from ._native import Name
from ._tracks import Track, on_track

Function = TypeVar("Function", bound=Callable[..., Any])


def _one_step(action: Callable[[], None]) -> Generator[None, None, None]:
    action()
    yield from ()


class _Scope(ABC):
    def __init__(self, name: str | Name) -> None:
        self._name = Name(name)

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    def _for_one_call(self) -> _Scope:
        return self

    def __call__(self, function: Function) -> Function:
        scope = self._for_one_call

        def call(*args: Any, **kwargs: Any) -> Any:
            with scope():
                return function(*args, **kwargs)

        def steps(inner: Callable[[], Generator[Any, Any, Any]]) -> Generator[Any, Any, Any]:
            with scope():
                return (yield from inner())

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from on_track(steps(lambda: function(*args, **kwargs)), Track()))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            return await on_track(steps(lambda: function(*args, **kwargs).__await__()), Track())

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner, track, entered = function(*args, **kwargs), Track(), scope()
            step = inner.asend(None)
            await on_track(_one_step(entered.__enter__), track)
            try:
                while True:
                    try:
                        item = await on_track(step, track)
                    except StopAsyncIteration:
                        return
                    try:
                        step = inner.asend((yield item))
                    except BaseException as error:
                        step = inner.athrow(error)
            finally:
                await on_track(_one_step(entered.__exit__), track)

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = coroutine
        elif inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.isasyncgenfunction(function):
            wrapper = async_generator
        return cast(Function, functools.wraps(function)(wrapper))


class activity(_Scope):
    """An activity of this thread, or in a task, of that task alone."""

    def __enter__(self) -> None:
        _tracks.enter(self)

    def __exit__(self, *exception: object) -> None:
        _tracks.leave(self)

    def _apply(self) -> int | None:
        _native.activity_begin(self._name)
        return None

    def _revert(self, saved: int | None) -> None:
        _native.activity_end(self._name)


class value(_Scope):
    """A value of this thread or task. The end of the scope brings back what it was before."""

    def __init__(self, name: str | Name, value: int) -> None:
        super().__init__(name)
        if not isinstance(value, int) or not -(2**63) <= value < 2**63:
            raise ValueError(f"a value must be an integer of 64 bits, not {value!r}")
        self._value = value

    def __enter__(self) -> None:
        _tracks.enter(self)

    def __exit__(self, *exception: object) -> None:
        _tracks.leave(self)

    def _apply(self) -> int | None:
        previous = _native.get_value(self._name)
        _native.set_value(self._name, self._value)
        return previous

    def _revert(self, saved: int | None) -> None:
        if saved is None:
            _native.clear_value(self._name)
        else:
            _native.set_value(self._name, saved)


class span(_Scope):
    """The ids of a trace and a span, for this thread or task. Its end brings back the earlier ones."""

    def __init__(self, trace_id: int | bytes | str, span_id: int | bytes | str) -> None:
        self._ids = trace_id, span_id
        # A bad id is refused here, and not in the middle of some task's step.
        self._revert(self._apply())

    def __enter__(self) -> None:
        _tracks.enter(self)

    def __exit__(self, *exception: object) -> None:
        _tracks.leave(self)

    def _apply(self) -> tuple[bytes, bytes] | None:
        previous = _native.get_span()
        _native.set_span(*self._ids)
        return previous

    def _revert(self, saved: tuple[bytes, bytes] | None) -> None:
        _native.set_span(*(saved or (0, 0)))


class process_activity(_Scope):
    """An activity that the samples of every thread and task carry."""

    def __enter__(self) -> None:
        _native.process_activity_begin(self._name)

    def __exit__(self, *exception: object) -> None:
        _native.process_activity_end(self._name)


class interval(_Scope):
    """A marker from the start of the scope to its end, waits included. Make one for each `with`."""

    def _for_one_call(self) -> _Scope:
        return copy.copy(self)

    def __enter__(self) -> None:
        self._start_ns = _native.now()

    def __exit__(self, *exception: object) -> None:
        _native.mark_interval(self._name, self._start_ns, _native.now())
