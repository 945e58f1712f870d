"""Forwarding of "Open with" files to the running window, through a local socket that is private to the user."""

import hashlib
import json
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from qtpy.QtCore import QObject, Signal
from qtpy.QtNetwork import QLocalServer, QLocalSocket

from frozenread.atomic_io import write_atomically
from frozenread.settings import get_user_directory

TIMEOUT_S = 30
"""Long enough for a window that is itself still starting, as when several files are opened at once."""
RETRY_S = 0.05


class SingleInstanceServer(QObject):
    received = Signal(list, object)
    """With paths, which may be none, and a pixel size or None."""

    def __init__(self) -> None:
        super().__init__()
        # The same user may also be logged in remotely, and could not see this desktop's window.
        desktop = os.environ.get("DISPLAY") or os.environ.get("SESSIONNAME", "")
        self._address = get_user_directory() / f"window-{hashlib.sha256(desktop.encode()).hexdigest()[:8]}"
        self._lock = FileLock(self._address.with_suffix(".lock"), blocking=False)
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._accept_connection)

    def start_listening(self) -> bool:
        """Accept the files of later instances. Return False if another window already does."""
        try:
            self._lock.acquire()
        except Timeout:
            return False
        self._server.listen(f"frozenread-{uuid.uuid4().hex[:16]}")
        with write_atomically(self._address) as temporary_path:
            temporary_path.write_text(self._server.fullServerName(), encoding="utf-8")
        return True

    def forward_paths(self, paths: Sequence[Path], um_per_px: float | None) -> bool:
        """Send `paths` and `um_per_px` to the listening window, and return whether it acknowledged them.

        If no window is listening, this instance starts to.
        """
        socket, deadline = QLocalSocket(), time.monotonic() + TIMEOUT_S
        while not self.start_listening() and time.monotonic() < deadline:
            with suppress(OSError):
                socket.connectToServer(self._address.read_text("utf-8"))
            if socket.waitForConnected():
                socket.write(json.dumps([[str(path.absolute()) for path in paths], um_per_px]).encode() + b"\n")
                if socket.waitForReadyRead(1000 * TIMEOUT_S):
                    return True
                socket.abort()
            time.sleep(RETRY_S)
        return False

    def close(self) -> None:
        self._server.close()
        self._lock.release()

    def _accept_connection(self) -> None:
        socket = self._server.nextPendingConnection()

        def read_request() -> None:
            if socket.canReadLine():
                names, um_per_px = json.loads(bytes(socket.readLine().data()))
                socket.write(b"\n")
                # An instance that timed out has disconnected, and has opened the files in its own window.
                socket.flush()
                if socket.state() == QLocalSocket.LocalSocketState.ConnectedState:
                    self.received.emit([Path(name) for name in names], um_per_px)

        socket.readyRead.connect(read_request)
        socket.disconnected.connect(socket.deleteLater)
        read_request()
