"""A TCP relay on loopback that stands in for a longer wire, since not every kernel has netem."""

import contextlib
import queue
import socket
import threading
import time
from collections.abc import Iterator


def forward(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Each piece is held for `delay` from its own arrival, so that pieces overlap as on a wire."""
    pieces: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def receive() -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                pieces.put((time.monotonic() + delay, data))
        pieces.put((0, b""))

    threading.Thread(target=receive, daemon=True).start()
    with contextlib.suppress(OSError):
        for due, data in iter(pieces.get, (0, b"")):
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def delayed(url: str, seconds: float) -> Iterator[str]:
    """Yields a URL for the server at `url`, through which its replies take `seconds` longer."""

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.create_connection(("127.0.0.1", int(url.rsplit(":", 1)[1])))
                for source, sink, delay in ((client, server, 0), (server, client, seconds)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=forward, args=(source, sink, delay), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
