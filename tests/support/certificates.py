"""A certificate authority made for one test run, with the files that TLS settings name."""

import datetime
import itertools
import ssl
from pathlib import Path
from typing import NamedTuple

import trustme


class Identity(NamedTuple):
    cert: str
    key: str


class Certificates:
    """`.ca` is the authority's file. It signed `.server`, for loopback, and `.client`."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._numbers = itertools.count()
        self._authority = trustme.CA()
        self.ca = self._write(self._authority.cert_pem)
        self.server = self.issue("localhost", "127.0.0.1", "::1")
        self.client = self.issue("client.example")

    def issue(self, *names, expired=False):
        yesterday = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
        leaf = self._authority.issue_cert(*names, not_after=yesterday if expired else None)
        return Identity(self._write(leaf.cert_chain_pems[0]), self._write(leaf.private_key_pem))

    def daemon_flags(self, mutual=False, identity=None):
        cert, key = identity or self.server
        demand = ["--tls-client-ca", self.ca] if mutual else []
        return ["--tls-cert", cert, "--tls-key", key, *demand]

    def client_options(self, mutual=False):
        """Keywords for `connect`."""
        identity = {"tls_cert": self.client.cert, "tls_key": self.client.key} if mutual else {}
        return {"tls_ca": self.ca, **identity}

    def client_context(self, mutual=False):
        context = ssl.create_default_context(cafile=self.ca)
        if mutual:
            context.load_cert_chain(*self.client)
        return context

    def _write(self, blob):
        path = str(self._folder / f"{next(self._numbers)}.pem")
        blob.write_to_path(path)
        return path
