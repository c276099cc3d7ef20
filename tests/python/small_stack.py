"""Runs a function on a thread with the least stack that docs/reliability.md asks for."""

import threading
from concurrent.futures import ThreadPoolExecutor

STACK_BYTES = 128 << 10


def on_small_stack(function, *arguments):
    usual = threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(function, *arguments)
        threading.stack_size(usual)
        return result.result()
