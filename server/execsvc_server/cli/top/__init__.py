"""`execsvc top`: a live view of a daemon in the terminal."""

import argparse


def run(arguments: argparse.Namespace) -> None:
    # Imported here, since every command imports this package for its flags.
    from execsvc_server.cli.top.command import show

    show(arguments)
