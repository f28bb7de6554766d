"""What the commands that talk to a daemon share: connecting, and printing the answer."""

import argparse
import json
from collections.abc import Iterable

import execsvc
from execsvc_server.cli.notation import to_notation

PATIENCE = 10.0
"""Seconds for a request that the daemon answers from its present state."""


def connect(arguments: argparse.Namespace, timeout: float | None = None) -> execsvc.Client:
    return execsvc.connect(
        arguments.target,
        auth_file=arguments.auth_file,
        tls_ca=arguments.tls_ca,
        tls_cert=arguments.tls_cert,
        tls_key=arguments.tls_key,
        timeout=timeout,
    )


def report(arguments: argparse.Namespace, facts: object, lines: Iterable[str]) -> None:
    """Print `facts` for a program or `lines` for a person."""
    print(as_json(to_notation(_listed(facts))) if arguments.json else "\n".join(lines))


def _listed(facts: object) -> object:
    """Every list in a message arrives as a tuple, which the notation would tag."""
    if isinstance(facts, dict):
        return {key: _listed(value) for key, value in facts.items()}
    return [_listed(each) for each in facts] if isinstance(facts, list | tuple) else facts


def as_json(notation: object) -> str:
    return json.dumps(notation, indent=2, allow_nan=False)
