"""An S3 server on loopback, with dummy keys, and a relay in front of it that can fail."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

from s3fs import S3FileSystem

ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"


def environment_for(port):
    """Return environment variables under which an S3 client reaches this port and nothing else."""
    return {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


def use_server(port, monkeypatch):
    """Send every s3:// URL of this process, and of those that it starts, to this port."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in environment_for(port).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    S3FileSystem.clear_instance_cache()


def client_of(port):
    return S3FileSystem(endpoint_url=f"http://127.0.0.1:{port}", use_listings_cache=False, skip_instance_cache=True)


@contextmanager
def s3_server(**settings):
    """Start moto's S3 server with these extra environment variables, and yield its port and process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment_for(port) | settings, **quiet) as process:
        try:
            while not _is_listening(port):
                assert process.poll() is None, "the S3 server did not start"
                time.sleep(0.1)
            yield port, process
        finally:
            process.kill()


def _is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Relay:
    """A TCP proxy to a port, which can simulate an outage.

    Once `fails_at` returns true for some bytes of a request, it drops every connection until `restore` is called.
    """

    def __init__(self, port):
        self.fails_at = lambda data: False
        self.is_down = False
        self.requests = []
        self.n_bytes_returned = 0
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def restore(self):
        self.fails_at = lambda data: False
        self.is_down = False

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, destination, is_request):
        with source, suppress(OSError):
            try:
                while data := source.recv(1 << 16):
                    if is_request and data.startswith((b"GET ", b"PUT ", b"HEAD ", b"POST ", b"DELETE ")):
                        self.requests.append(data.partition(b"\r")[0].decode())
                    if not is_request:
                        self.n_bytes_returned += len(data)
                    self.is_down = self.is_down or (is_request and self.fails_at(data))
                    if self.is_down:
                        break
                    destination.sendall(data)
            finally:
                destination.shutdown(socket.SHUT_RDWR)
