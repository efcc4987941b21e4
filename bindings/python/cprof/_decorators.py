"""Runs each call of a function, of whatever kind, inside a span, a page or a session."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]
# Gives a context manager that also has _suspend() and _resume(), which are called around each `yield`.
NewScope = Callable[[], Any]


def decorate(function: F, new_scope: NewScope) -> F:
    if isinstance(function, staticmethod | classmethod):
        return cast(F, type(function)(decorate(function.__func__, new_scope)))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"function must be a function, not {type(function).__name__}")
    if inspect.iscoroutinefunction(function):
        wrap = _coroutine
    elif inspect.isasyncgenfunction(function):
        wrap = _async_generator
    elif inspect.isgeneratorfunction(function):
        wrap = _generator
    else:
        wrap = _plain
    return cast(F, functools.wraps(function)(wrap(function, new_scope)))


def _plain(function: Function, new_scope: NewScope) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with new_scope():
            return function(*args, **kwargs)

    return wrapper


def _coroutine(function: Function, new_scope: NewScope) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        scope = new_scope()
        if hasattr(scope, "__aenter__"):
            async with scope:
                return await function(*args, **kwargs)
        with scope:
            return await function(*args, **kwargs)

    return wrapper


# In both kinds of generator, values pass through `box`, so that the wrapper keeps none of them alive.
def _generator(function: Function, new_scope: NewScope) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        del args, kwargs
        step = inner.send
        box: list[Any] = [None]
        with new_scope() as scope:
            while True:
                try:
                    box.append(step(box.pop()))
                except StopIteration as stop:
                    return stop.value
                scope._suspend()
                try:
                    box.append((yield box.pop()))
                    step = inner.send
                except BaseException as error:
                    box.append(error)
                    step = inner.throw
                scope._resume()

    return wrapper


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """Hides the generator from the event loop, which would otherwise close it and its wrapper at the same time."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: Function, new_scope: NewScope) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        del args, kwargs
        box = [_first_step(inner)]
        with new_scope() as scope:
            while True:
                try:
                    box.append(await box.pop())
                except StopAsyncIteration:
                    return
                scope._suspend()
                try:
                    box.append(inner.asend((yield box.pop())))
                except BaseException as error:
                    box.append(inner.athrow(error))
                scope._resume()

    return wrapper
