"""Waiting for the native part's threads."""

import asyncio
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from ._native import Pending

T = TypeVar("T")


def wait(pending: "Pending[T]") -> T:
    try:
        while not pending.wait():
            pass
        return pending.result()
    finally:
        pending.cancel()


async def wait_async(pending: "Pending[T]") -> T:
    try:
        while not await asyncio.to_thread(pending.wait):
            pass
        return pending.result()
    finally:
        pending.cancel()
