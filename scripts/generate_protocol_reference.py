"""Write the tables of docs/reference/protocol.md. Run it after changing a message or a limit."""

import re
from pathlib import Path

from execsvc.wire import limits, messages
from execsvc.wire.declaration import Declaration

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/protocol.md"
GENERATED = re.compile(r"(<!-- generated: (?P<table>[a-z ]+) -->\n).*?(<!-- end -->)", re.DOTALL)

LIMITS = {
    "Bytes in a frame": limits.MAX_FRAME_BYTES,
    "Bytes in a frame before `welcome`": limits.MAX_HANDSHAKE_FRAME_BYTES,
    "Bytes in a chunk": limits.MAX_CHUNK_BYTES,
    "Transfers begun and not yet used": limits.MAX_OPEN_TRANSFERS,
    "Bytes in a body that the daemon sends inline": limits.INLINE_BYTES - 1,
    "Characters in a name": limits.MAX_NAME_CHARACTERS,
    "`window` and `in_flight`": limits.MAX_WINDOW_ITEMS,
    "Items in a batch": limits.MAX_BATCH_ITEMS,
    "Any other count or size": limits.MAX_COUNT,
}


def render_messages(declarations: dict[str, Declaration]) -> list[str]:
    rows = ["| Message | Id | Fields | Meaning |", "|---|---|---|---|"]
    for message in declarations.values():
        fields = ", ".join(f"`{name}` {kind.label}" for name, kind in message.fields.items())
        rows.append(f"| `{message.name}` | {message.about} | {fields} | {message.summary} |")
    return rows


def render_limits() -> list[str]:
    rows = [f"| {what} | {most:,} |" for what, most in LIMITS.items()]
    return ["| What | At most |", "|---|---|", *rows]


def render() -> str:
    tables = {
        "handshake": render_messages(messages.HANDSHAKE),
        "transfers": render_messages(messages.TRANSFERS),
        "to the daemon": render_messages(messages.TO_DAEMON),
        "to the client": render_messages(messages.TO_CLIENT),
        "limits": render_limits(),
    }

    def fill(match: re.Match[str]) -> str:
        return match[1] + "\n".join(tables.pop(match["table"])) + "\n" + match[3]

    page = GENERATED.sub(fill, PAGE.read_text(encoding="utf-8"))
    if tables:
        raise SystemExit(f"{PAGE} has no markers for these tables: {', '.join(tables)}")
    return page


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
