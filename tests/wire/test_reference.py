"""The declarations, the handlers and docs/reference/protocol.md tell one story."""

import ast
import runpy
from pathlib import Path

from execsvc.wire.messages import TO_DAEMON
from execsvc_server.daemon import ROUTER
from support.commands import ROOT


def test_protocol_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts/generate_protocol_reference.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["render"]()
    assert current, "run scripts/generate_protocol_reference.py"


def test_every_message_to_the_daemon_has_a_handler():
    assert set(ROUTER.handlers) == set(TO_DAEMON)


def test_tiny_client_needs_only_sockets_and_msgpack():
    nodes = list(ast.walk(ast.parse(Path(__file__).with_name("tiny_client.py").read_text())))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert imported == {"hmac", "msgpack", "socket", "struct"}
