"""A real S3-compatible server on loopback, with dummy keys."""

import os
import re
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

_SERVE = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def environment_for(endpoint):
    """All is explicit, so that nothing looks for real keys or a metadata address."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


class S3Server:
    """Give `env` to a daemon. `client` is boto3's, for looking behind the daemon's back."""

    def __enter__(self):
        pytest.importorskip("s3fs")
        boto3 = pytest.importorskip("boto3")
        from botocore.config import Config

        self._log = tempfile.NamedTemporaryFile()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | environment_for("http://127.0.0.1:1"),
        )
        self.endpoint = f"http://127.0.0.1:{int(self._process.stdout.readline())}"
        self.env = environment_for(self.endpoint)
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
            region_name="us-east-1",
            config=Config(proxies={}, defaults_mode="legacy"),
        )
        return self

    def __exit__(self, *failure):
        self._process.kill()
        self._process.communicate()
        self._log.close()

    def new_bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def put(self, bucket, key, data):
        self.client.put_object(Bucket=bucket, Key=key, Body=data)

    def get(self, bucket, key):
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def keys(self, bucket, prefix=""):
        listing = self.client.list_objects_v2(Bucket=bucket, Prefix=prefix)
        return [each["Key"] for each in listing.get("Contents", [])]

    def unfinished_uploads(self, bucket):
        return self.client.list_multipart_uploads(Bucket=bucket).get("Uploads", [])

    def downloads(self, bucket, key):
        """How many requests for the object's bytes it has answered."""
        log = Path(self._log.name).read_text()
        return len(re.findall(re.escape(f"GET /{bucket}/{key} "), log))
