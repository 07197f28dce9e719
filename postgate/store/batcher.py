"""Sharing one round trip among concurrent callers."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import Generic, TypeVar

from postgate.domain.errors import Unreachable
from postgate.store.promise import Promise
from postgate.store.signal import Signal

Q = TypeVar("Q")
A = TypeVar("A")

MAX_BATCH = 256


class Batcher(Generic[Q, A]):
    def __init__(self, answer: Callable[[list[Q]], Awaitable[Sequence[A]]]) -> None:
        self._answer = answer
        self._waiting: dict[Promise[A], Q] = {}
        self._wake = Signal()

    async def ask(self, question: Q) -> A:
        promise = Promise[A]()
        self._waiting[promise] = question
        self._wake.set()
        try:
            return await promise.result()
        finally:
            self._waiting.pop(promise, None)

    async def run(self) -> None:
        while True:
            while not self._waiting:
                await self._wake.wait()
            promises = list(islice(self._waiting, MAX_BATCH))
            await self._settle(promises, [self._waiting.pop(promise) for promise in promises])

    async def _settle(self, promises: list[Promise[A]], questions: list[Q]) -> None:
        try:
            answers = await self._answer(questions)
        except Exception as error:
            if len(promises) == 1 or isinstance(error, Unreachable):
                for promise in promises:
                    promise.fail(error)
                return
            half = len(promises) // 2  # one bad item must not fail the others
            await self._settle(promises[:half], questions[:half])
            await self._settle(promises[half:], questions[half:])
        else:
            for promise, answer in zip(promises, answers, strict=True):
                promise.succeed(answer)
