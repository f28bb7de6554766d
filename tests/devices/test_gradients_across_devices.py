"""Rules run where their op ran, and each gradient lands on its source's device."""

import numpy as np
import pytest

import execsvc
from support.daemons import DaemonProcess

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(scope="module")
def client():
    with DaemonProcess("--cpu-devices=3") as daemon, execsvc.connect(daemon.unix) as svc:
        yield svc


@pytest.fixture(params=["explicit", "silent"])
def s(client, request):
    with client.stream(placement=request.param) as stream:
        yield stream


def cubed_elsewhere(x):
    y = (x * x).to_device("cpu:2")
    return y * x.to_device("cpu:2")


def check(handle, device, expected):
    assert handle.device == device
    np.testing.assert_allclose(handle.result(), expected)


@pytest.mark.parametrize("home", ["cpu:0", "cpu:1"])
def test_to_device_is_differentiable_twice(s, home):
    x = s.tensor(X).to_device(home)
    with s.tape() as outer:
        outer.watch(x)
        with s.tape() as inner:
            inner.watch(x)
            y = s.xp.mean(cubed_elsewhere(x))
        first = inner.gradient(y, x)
    check(first, home, X**2)
    check(outer.gradient(first, x), home, 2 * X)


def test_a_tangent_is_on_the_device_of_its_value(s):
    x = s.tensor(X).to_device("cpu:1")
    _, tangent = s.jvp(cubed_elsewhere, [x], [np.ones(3)])
    check(tangent, "cpu:2", 3 * X**2)


def test_a_sparse_gradient_crosses_devices(s):
    table = s.tensor(X).to_device("cpu:1")
    with s.tape() as tape:
        tape.watch(table)
        rows = s.xp.take(table, np.array([0, 0, 2]), axis=0).to_device("cpu:2")
    check(tape.gradient(rows, table).dense(), "cpu:1", [2, 0, 1])


def test_a_variable_read_on_two_devices_has_one_gradient(client, name):
    variable = client.variable(name, X)
    one, two = (client.stream(device=f"cpu:{n}", placement="explicit") for n in (1, 2))
    with one.tape() as tape:
        losses = [one.read(variable) * 2, two.read(variable) * 3]
    check(tape.gradient(losses, variable), "cpu:1", [5, 5, 5])
