"""The rows for remote files."""

from benchmarks.harness.records import Goal, Row, Trial

PACKAGES = ("s3fs", "moto")


def cached_read(size: int, shown: str) -> Row:
    return Row(
        "files-cached",
        f"Opening, reading and closing a file of {shown} from S3 on loopback, cached",
        "reads/s",
        Trial("execsvc", "remote_files:cached", (size,), PACKAGES),
        (Trial("no cache", "remote_files:uncached", (size,), PACKAGES),),
        Goal("≥", 10),
    )


FILE_ROWS = (
    cached_read(2**16, "64 KiB"),
    cached_read(2**20, "1 MiB"),
    cached_read(2**24, "16 MiB"),
)
