import pytest

from support.s3 import S3Server


@pytest.fixture(scope="session")
def s3():
    with S3Server() as server:
        yield server
