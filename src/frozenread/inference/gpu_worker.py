"""The worker process that owns a GPU, which isolates the application from driver crashes.

Each pickled request on stdin gets one pickled reply on stdout. The first request is a `Gpu` and a graph's bytes, and
its reply the nodes assigned to the CPU. Later requests are inputs, and their replies outputs. An error is a string.
"""

import os
import pickle
import signal
from collections.abc import Iterator
from typing import BinaryIO

from frozenread.inference.providers import open_session


def _generate_replies(requests: BinaryIO) -> Iterator[object]:
    try:
        gpu, graph = pickle.load(requests)
        session = open_session(gpu, graph)
        cpu_partitions = [
            partition for partition in session.get_provider_graph_assignment_info() if partition.ep_name != gpu.provider
        ]
        is_provider_active = gpu.provider in session.get_providers()
        yield (
            {node.name: node.op_type for partition in cpu_partitions for node in partition.get_nodes()}
            if is_provider_active
            else "Not installed."
        )
        while True:
            yield session.run(None, pickle.load(requests))
    except EOFError:  # The parent process has exited.
        return
    except Exception as error:  # ONNX Runtime's errors have no common base class.
        yield str(error)


def serve_requests() -> None:
    """Answer requests until stdin closes or an error occurs."""
    # Ctrl-C reaches every process of a terminal, and must not be reported as a crash.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with os.fdopen(0, "rb") as requests, os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # Drivers write to stdout.
        for reply in _generate_replies(requests):
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()


if __name__ == "__main__":
    serve_requests()
