import pytest

import execsvc
from support.certificates import Certificates
from support.daemons import DaemonProcess


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def tls_daemon(certificates):
    with DaemonProcess(*certificates.daemon_flags()) as process:
        yield process


@pytest.fixture(scope="session")
def mutual_daemon(certificates):
    with DaemonProcess(*certificates.daemon_flags(mutual=True)) as process:
        yield process


@pytest.fixture
def svc(tls_daemon, certificates):
    with execsvc.connect(tls_daemon.tcp, tls_ca=certificates.ca) as client:
        yield client
    tls_daemon.check_log()
