from support.queue_fixtures import (
    daemon,
    durable,
    new_queue,
    private_svc,
    pytest_generate_tests,
    q,
    target,
)

__all__ = ["daemon", "durable", "new_queue", "private_svc", "pytest_generate_tests", "q", "target"]
