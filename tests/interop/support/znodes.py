"""Just enough of ZooKeeper's protocol to copy a tree out and in."""

import socket
import struct

CREATE, GET_DATA, GET_CHILDREN = 1, 4, 8
ALL_PERMISSIONS = 31
EPHEMERAL_OWNER = slice(44, 52)  # In a node's stat.


def sized(data):
    return struct.pack(">i", len(data)) + data


def take_sized(data):
    size = max(struct.unpack_from(">i", data)[0], 0)
    return data[4 : 4 + size], data[4 + size :]


class Znodes:
    def __init__(self, server):
        self._socket = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        self._stream = self._socket.makefile("rb")
        self._exchange(struct.pack(">iqiq", 0, 0, 30_000, 0) + sized(bytes(16)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self._socket.close()

    def _exchange(self, request):
        self._socket.sendall(sized(request))
        return self._stream.read(int.from_bytes(self._stream.read(4)))

    def _call(self, operation, path, rest):
        reply = self._exchange(struct.pack(">ii", 1, operation) + sized(path.encode()) + rest)
        assert struct.unpack_from(">iqi", reply)[2] == 0, path
        return reply[16:]

    def read_tree(self, path):
        """The data of each lasting node by its path, parents first."""
        data, stat = take_sized(self._call(GET_DATA, path, b"\0"))
        if any(stat[EPHEMERAL_OWNER]):
            return {}
        tree = {path: data}
        rest = self._call(GET_CHILDREN, path, b"\0")[4:]
        while rest:
            child, rest = take_sized(rest)
            tree |= self.read_tree(f"{path}/{child.decode()}")
        return dict(sorted(tree.items()))

    def write_tree(self, tree):
        open_to_all = struct.pack(">ii", 1, ALL_PERMISSIONS) + sized(b"world") + sized(b"anyone")
        for path, data in tree.items():
            self._call(CREATE, path, sized(data) + open_to_all + struct.pack(">i", 0))
