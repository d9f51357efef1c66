"""Keeps each task's annotations on the thread only while that task runs.

The library knows threads alone. A *track* holds the open scopes of something that can be suspended:
they are taken off the thread when it stops, and put back when it goes on.
"""

from __future__ import annotations

import os
import sys
import threading
import types
import warnings
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    import asyncio

Result = TypeVar("Result")


class Label(Protocol):
    def _apply(self) -> Any:
        """Gives what `_revert` will need."""

    def _revert(self, saved: Any) -> None: ...


class Track:
    __slots__ = ("labels", "saved", "task")

    def __init__(self) -> None:
        self.labels: list[Label] = []
        # An item for each label that is on the thread now.
        self.saved: list[Any] = []
        self.task: object = None

    def resume(self) -> None:
        while len(self.saved) < len(self.labels):
            self.saved.append(self.labels[len(self.saved)]._apply())

    def suspend(self, keep: int = 0) -> None:
        while len(self.saved) > keep:
            self.labels[len(self.saved) - 1]._revert(self.saved.pop())

    def remove(self, label: Label) -> None:
        # A label is absent where the garbage collector closes another task's coroutine.
        for index in reversed(range(len(self.labels))):
            if self.labels[index] is label:
                self.suspend(keep=index)
                del self.labels[index]
                self.resume()
                return


class _Thread(threading.local):
    def __init__(self) -> None:
        # The thread's own track, or that of the decorated coroutine or generator that it is in.
        self.track = Track()
        # That of the task that the event loop is running.
        self.task_track: Track | None = None


_thread = _Thread()
_TRACK = "_phaseprof_track"
_follows_asyncio = False


def _current_task() -> asyncio.Task[Any] | None:
    module = sys.modules.get("asyncio")
    if module is None or module._get_running_loop() is None:
        return None
    task: asyncio.Task[Any] | None = module.current_task()
    return task


def _switch_to(track: Track | None) -> None:
    if _thread.task_track is not track:
        if _thread.task_track is not None:
            _thread.task_track.suspend()
        _thread.task_track = track
        if track is not None:
            track.resume()


def _follow_asyncio() -> None:
    """asyncio has no hook for a switch of tasks, but each step of a task is a `Handle`."""
    global _follows_asyncio
    import asyncio

    _follows_asyncio = True
    run = asyncio.Handle._run

    def run_on_track(handle: Any) -> None:
        owner = getattr(handle._callback, "__self__", None)
        _switch_to(getattr(owner, _TRACK, None) if isinstance(owner, asyncio.Task) else None)
        try:
            run(handle)
        finally:
            _switch_to(None)

    asyncio.Handle._run = run_on_track  # type: ignore[method-assign,assignment]


def _new_track(task: asyncio.Task[Any]) -> Track | None:
    loop = task.get_loop()
    if not isinstance(loop, sys.modules["asyncio"].BaseEventLoop):
        warnings.warn(
            "phaseprof cannot follow this event loop's tasks, so this `with` block labels nothing:"
            " decorate a coroutine function around it with @phaseprof.activity",
            RuntimeWarning,
            stacklevel=4,
        )
        return None
    if not _follows_asyncio:
        _follow_asyncio()
    # This step may have begun before the hook was there. The next handle then ends its labels.
    loop.call_soon(int)
    track = Track()
    setattr(task, _TRACK, track)
    return track


def enter(label: Label) -> None:
    task, track = _current_task(), _thread.track
    if task is not track.task and task is not None:
        tasks_own = getattr(task, _TRACK, None) or _new_track(task)
        if tasks_own is None:
            return
        track = tasks_own
        _switch_to(track)
    track.labels.append(label)
    track.resume()


def leave(label: Label) -> None:
    task = _current_task()
    is_threads = task is None or task is _thread.track.task
    track = _thread.track if is_threads else getattr(task, _TRACK, None)
    if track is not None:
        track.remove(label)


@types.coroutine
def on_track(steps: Generator[Any, Any, Result], track: Track) -> Generator[Any, Any, Result]:
    """Runs a generator or an awaitable, with the track's labels on the thread during each step."""
    advance: Any = steps.send
    argument: Any = None
    while True:
        outer, _thread.track = _thread.track, track
        track.task = _current_task()
        track.resume()
        try:
            produced = advance(argument)
        except StopIteration as end:
            result: Result = end.value
            return result
        finally:
            track.suspend()
            _thread.track, track.task, argument = outer, None, None
        try:
            advance, argument = steps.send, (yield produced)
        except BaseException as error:
            advance, argument = steps.throw, error


def _forget_applied_labels() -> None:
    """A forked child starts with no annotations, so it must not end its parent's."""
    for track in (_thread.track, _thread.task_track):
        if track is not None:
            track.labels.clear()
            track.saved.clear()


os.register_at_fork(after_in_child=_forget_applied_labels)
