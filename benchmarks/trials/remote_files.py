"""A client reads a whole file from an S3 server on loopback, with and without the block cache."""

import os

import execsvc
from benchmarks.trials.measuring import Effort, Figures, WrongResult, seconds_per_call
from tests.support.s3 import S3Server


def cached(effort: Effort, size: int) -> Figures:
    return _reads(effort, size)


def uncached(effort: Effort, size: int) -> Figures:
    return _reads(effort, size, file_cache_bytes=0)


def _reads(effort: Effort, size: int, **settings: int) -> Figures:
    with S3Server() as s3:
        os.environ.update(s3.env)
        bucket, data = s3.new_bucket(), os.urandom(size)
        s3.put(bucket, "file", data)
        with execsvc.connect("local", read_root={"s3": f"s3://{bucket}"}, **settings) as svc:

            def read() -> bytes:
                with svc.files.open("s3/file") as file:
                    return bytes(file.read())

            if read() != data or read() != data:
                raise WrongResult("the file's bytes differ from those that were stored")
            return {"reads/s": 1 / seconds_per_call(read, effort.timed_seconds)}
