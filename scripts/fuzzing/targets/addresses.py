"""Targets and listening addresses. They are only parsed: nothing connects or binds."""

from random import Random

from execsvc.address import TcpAddress, parse_address, parse_targets
from scripts.fuzzing.mutation import mutate_bytes, mutate_text, pick
from scripts.fuzzing.target import Target, require

_SEEDS = (
    *("unix:/run/app.sock", "unix:///run/a,b.sock", "unix:~/app.sock", "unix:./app.sock"),
    *("7400", ":7400", "localhost:7400", "127.0.0.1:7400", "[::1]:7400", "[fe80::1%lo]:7400"),
    *("tls://host.example:443", "tls://[::1]:1", "bücher.example:80", "a:1, unix:/b,c:2"),
)
_WORDS = ("unix", "unix:", "tls", "tls://", "http", "xn--", "a" * 64, "ß", "\udc80", "\ud800", "..")


class Addresses(Target):
    def generate(self, random: Random) -> str:
        seed = pick(random, _SEEDS)
        if random.random() < 0.2:
            return mutate_bytes(random, seed.encode()).decode(errors="surrogateescape")
        return mutate_text(random, seed, _WORDS)

    def run(self, case: str) -> None:
        for address in parse_targets(case):
            if isinstance(address, TcpAddress):
                require(parse_address(str(address)) == address, "its text names another address")
