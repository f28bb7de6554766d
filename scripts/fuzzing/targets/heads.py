"""What an HTTP request's line and headers say, and the check of its Host and Origin."""

from random import Random

from execsvc_server.http.heads import Headers, read_head
from execsvc_server.http.origins import Origins
from execsvc_server.settings.loading import load_settings
from scripts.fuzzing.mutation import mutate_bytes, mutate_text, pick, rounds
from scripts.fuzzing.target import Target

URLS = (
    *("/", "/status.json", "/status/page.js", "/metrics", "/v2", "/v2/health/ready"),
    *("/v2/models/stats", "/v2/models/m/config", "/v2/models/m/versions/1/ready"),
    *("http://localhost/v2/models/a%2Fb/stats?x=1#y", "/v2/repository/index"),
)
_HEADERS = (
    *("Host: localhost:8000", "Host: [::1]:80", "Host: a.example.", "Host: 127.0.0.1"),
    *("Origin: http://localhost:8000", "Origin: null", "Referer: https://a.example:1/x?y"),
    *("Sec-Fetch-Site: same-origin", "Accept-Encoding: gzip;q=0.5, deflate", "X-Request-Id: a-1"),
    *("Content-Encoding: identity", "Expect: 100-continue", "Transfer-Encoding: chunked"),
    *("Inference-Header-Content-Length: 2", "Content-Length: 2", "Authorization: Bearer a"),
    *("Upgrade: h2c", "Connection: upgrade", "Connection: close"),
)
_WORDS = (
    *("localhost", "https", "gzip", "chunked", "models", "versions", "infer", "generate"),
    *("[", "]", "@", "%ff", "%00", "..", "xn--", "²", "a" * 9000),
)
_ORIGINS = Origins(load_settings({"http": "8000", "allow_host": "a.example"}, {}))


def garbled_head(random: Random, url: str) -> tuple[bytes, Headers]:
    parts = [[b"", url.encode()]]
    parts += [pick(random, _HEADERS).encode().split(b": ") for _ in range(random.randrange(4))]
    for _ in rounds(random):
        part = pick(random, parts)
        if random.random() < 0.2:
            part[1] = mutate_bytes(random, part[1])
        else:
            part[1] = mutate_text(random, part[1].decode(errors="replace"), _WORDS).encode()
    return parts[0][1], tuple((name, value) for name, value in parts[1:])


class Heads(Target):
    def generate(self, random: Random) -> tuple[bytes, Headers, str]:
        return *garbled_head(random, pick(random, URLS)), pick(
            random, ("1.1",) * 8 + ("1.0", "2.0")
        )

    def run(self, case: tuple[bytes, Headers, str]) -> None:
        url, headers, version = case
        _ORIGINS.check(read_head(b"POST", url, version, True, headers))
