"""Runs the view: live on a terminal, and otherwise once."""

import argparse
import os
import shutil
import sys
import time

import execsvc
from execsvc_server.cli import talking
from execsvc_server.cli.top import pages
from execsvc_server.cli.top.canvas import Canvas
from execsvc_server.cli.top.history import History
from execsvc_server.cli.top.poller import Poller, ask
from execsvc_server.cli.top.sections import Scene
from execsvc_server.cli.top.terminal import borrowed_terminal
from execsvc_server.cli.top.view import View

_UNCUT = 10_000
_TICK = 1.0


def show(arguments: argparse.Namespace) -> None:
    live = sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    svc = talking.connect(arguments)
    if live and not (arguments.once or arguments.json):
        # Never closed: the poller may be in a call to a frozen daemon, and q must not wait.
        _show_live(svc, arguments.interval)
        return
    with svc:
        if arguments.json:
            talking.report(arguments, ask(svc), [])
        else:
            _print_once(svc, arguments.interval)


def _print_once(svc: execsvc.Client, interval: float) -> None:
    history = History()
    history.add(ask(svc))
    time.sleep(interval)  # A rate takes two snapshots.
    history.add(report := ask(svc))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNCUT
    scene = Scene(report, history, Canvas.for_output(width, styled=False))
    lines = [pages.heading(scene, svc.target), *pages.summary(scene), []]
    print("\n".join(map(scene.canvas.render, lines + pages.body(scene, pages.EVERYTHING))))


def _show_live(svc: execsvc.Client, interval: float) -> None:
    view = View(svc.target, ask(svc))
    with borrowed_terminal() as terminal:
        poller = Poller(svc, interval, terminal.wake)
        while True:
            for answer in poller.answers():
                view.hear(answer)
            width, height = terminal.size()
            canvas = Canvas.for_output(width, styled=True)
            terminal.draw(view.lines(canvas, height, poller.unanswered_for()))
            for key in terminal.wait_for_keys(_TICK):
                if key in ("q", "Q"):
                    return
                if key == "\f":
                    terminal.forget()
                view.press(key)
