"""Python imports this at start. It refuses, and logs, each look-up or connection that would leave this machine."""

import os
import socket
import sys
from pathlib import Path

_HERE = {None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::", socket.gethostname()}


def _refuse(event, details):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = details[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(details[1], tuple):
        host = details[1][0]
    else:
        return
    if host not in _HERE:
        with Path(os.environ["NETWORK_LOG"]).open("a") as log:
            log.write(f"{sys.argv}: {event} {host}\n")
        raise OSError("this test has no network")


sys.addaudithook(_refuse)
