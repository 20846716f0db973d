"""A real S3 server on loopback: MinIO where it is installed, and moto's otherwise."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import s3fs

KEY, SECRET = "testing", "testing-secret"
HAS_MINIO = shutil.which("minio") is not None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class S3Server:
    def __init__(self, folder, key=KEY, secret=SECRET):
        self.folder, self.key, self.secret, self.port = folder, key, secret, free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.fs = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=self.endpoint, use_listings_cache=False)

    def __enter__(self):
        if HAS_MINIO:
            command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", str(self.folder)]
        else:
            command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        settings = {"MINIO_ROOT_USER": self.key, "MINIO_ROOT_PASSWORD": self.secret}
        settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(self.folder.parent)}
        self._process = subprocess.Popen(
            command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        for _ in range(600):
            try:
                socket.create_connection(("127.0.0.1", self.port)).close()
                self.fs.ls("")
                return self
            except OSError:
                time.sleep(0.1)
        self.__exit__()
        raise TimeoutError("the S3 server did not start")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def down(self):
        """MinIO is killed and restarted. moto keeps its objects in memory, so it is frozen instead."""
        self.__exit__() if HAS_MINIO else self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.__enter__() if HAS_MINIO else self._process.send_signal(signal.SIGCONT)
