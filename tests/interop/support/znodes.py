"""Just enough of ZooKeeper's protocol to copy a tree out and in, and to see what a client may do to it."""

import socket
import struct

CREATE, DELETE, GET_DATA, SET_DATA, SET_ACL, GET_CHILDREN, AUTH = 1, 2, 4, 5, 7, 8, 100
NO_AUTH = -102
ALL_PERMISSIONS = 31
EPHEMERAL_OWNER = slice(44, 52)  # In a node's stat.


def sized(data):
    return struct.pack(">i", len(data)) + data


def take_sized(data):
    size = max(struct.unpack_from(">i", data)[0], 0)
    return data[4 : 4 + size], data[4 + size :]


OPEN_TO_ALL = struct.pack(">ii", 1, ALL_PERMISSIONS) + sized(b"world") + sized(b"anyone")
ANY_VERSION = struct.pack(">i", -1)


class Znodes:
    def __init__(self, server, digest=None):
        self._socket = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        self._stream = self._socket.makefile("rb")
        self._exchange(struct.pack(">iqiq", 0, 0, 30_000, 0) + sized(bytes(16)))
        if digest:
            self._exchange(struct.pack(">iii", -4, AUTH, 0) + sized(b"digest") + sized(digest.encode()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self._socket.close()

    def _exchange(self, request):
        self._socket.sendall(sized(request))
        return self._stream.read(int.from_bytes(self._stream.read(4)))

    def _try(self, operation, path, rest):
        reply = self._exchange(struct.pack(">ii", 1, operation) + sized(path.encode()) + rest)
        return struct.unpack_from(">iqi", reply)[2], reply[16:]

    def _call(self, operation, path, rest):
        code, body = self._try(operation, path, rest)
        assert code == 0, path
        return body

    def paths(self, path):
        """It and every node below it."""
        found = [path]
        for child in self._children(path):
            found += self.paths(child)
        return found

    def _children(self, path):
        rest = self._call(GET_CHILDREN, path, b"\0")[4:]
        while rest:
            child, rest = take_sized(rest)
            yield f"{path}/{child.decode()}"

    def can_read(self, path):
        return self._try(GET_DATA, path, b"\0")[0] == 0

    def outcomes(self, path):
        """Tries to read it, list it, set it, open it to all and add a child. Gives the error codes."""
        calls = [
            (GET_DATA, path, b"\0"),
            (GET_CHILDREN, path, b"\0"),
            (SET_DATA, path, sized(b"x") + ANY_VERSION),
            (SET_ACL, path, OPEN_TO_ALL + ANY_VERSION),
            (CREATE, f"{path}/x", sized(b"") + OPEN_TO_ALL + bytes(4)),
        ]
        return {self._try(*call)[0] for call in calls}

    def try_delete(self, path):
        return self._try(DELETE, path, ANY_VERSION)[0]

    def read_tree(self, path):
        """The data of each lasting node by its path, parents first."""
        data, stat = take_sized(self._call(GET_DATA, path, b"\0"))
        if any(stat[EPHEMERAL_OWNER]):
            return {}
        tree = {path: data}
        for child in self._children(path):
            tree |= self.read_tree(child)
        return dict(sorted(tree.items()))

    def write_tree(self, tree):
        for path, data in tree.items():
            self._call(CREATE, path, sized(data) + OPEN_TO_ALL + struct.pack(">i", 0))
