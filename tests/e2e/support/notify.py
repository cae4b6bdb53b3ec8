import socket
import threading


class NotifySocket:
    """Listens as systemd does. `messages` has one dict for each datagram so far."""

    def __init__(self, path):
        self.path = path
        self.messages = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        while datagram := self._socket.recv(65536):
            lines = datagram.decode(errors="replace").splitlines()
            self.messages.append(dict(line.partition("=")[::2] for line in lines))

    def values(self, name):
        return [message[name] for message in self.messages if name in message]

    def close(self):
        self._socket.shutdown(socket.SHUT_RD)
        self._reader.join()
        self._socket.close()
