"""Checks that the static command finds hosts and users with no help from the machine's libraries.

check-install runs this in user, mount and network namespaces of its own.
"""

import fcntl
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PT_INTERP = 3
TYPE_A = b"\0\1"

# All of /etc. There is no such name service, so a lookup that heeds nsswitch.conf fails.
FILES = {
    "nsswitch.conf": "hosts: absent\npasswd: absent\n",
    "hosts": "127.0.0.2 listed.test\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
    "passwd": "someone:x:0:0::/etc/someone:/bin/sh\n",
}


def needs_a_loader(elf: bytes) -> bool:
    start, size, count = struct.unpack_from("<32xQ14xHH", elf)
    return any(
        struct.unpack_from("<I", elf, start + n * size) == (PT_INTERP,) for n in range(count)
    )


def answer_queries(server: socket.socket) -> None:
    """Answers every query for an IPv4 address with 127.0.0.3, and any other with no record."""
    while True:
        query, client = server.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        record = struct.pack("!3HIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 3)
        records = [record] if question[-4:-2] == TYPE_A else []
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
        server.sendto(b"".join([header, question, *records]), client)


def main(command: str, etc: Path) -> None:
    if needs_a_loader(Path(command).read_bytes()):
        sys.exit(f"{command} is not static")
    for name, text in FILES.items():
        (etc / name).write_text(text)
    subprocess.run(["mount", "--bind", etc, "/etc"], check=True)

    server = socket.socket(type=socket.SOCK_DGRAM)
    fcntl.ioctl(server, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    server.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_queries, args=[server], daemon=True).start()

    for name, address in [("listed.test", "127.0.0.2"), ("resolved.test", "127.0.0.3")]:
        serve = [command, "serve", "--log-level=error", f"--listen={name}:7420"]
        with subprocess.Popen(serve, env={}, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            said = process.stdout.readline()
            process.terminate()
        if said != f"listening on http://{address}:7420\n":
            sys.exit(f"{name} is not resolved to {address}: {said}")
    if not (etc / "someone/.local/state/ambitgate").is_dir():
        sys.exit("with no $HOME, the user is not found in /etc/passwd")
    print("It is static, and reads /etc/hosts, DNS and /etc/passwd whatever nsswitch.conf says.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
