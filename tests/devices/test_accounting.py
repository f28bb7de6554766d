"""What values that leave an accelerator keep alive, with a stand-in for one."""

import weakref

import numpy as np

from execsvc_server.devices.leaving import host_item
from execsvc_server.devices.numpy_backend import NumpyDevice
from execsvc_server.devices.places import Place
from execsvc_server.memory.budget import Budget
from execsvc_server.streams.values import Value

ARRAY = np.ones(1000, np.uint8)


class Accelerator:
    name, in_host_memory = "torch:cuda:0", False

    def shares(self, array):
        return False

    def copy_in(self, array):
        return array.copy()

    copy_out = copy_in


class Viewing(NumpyDevice):
    """As torch's CPU device does, it keeps a view of its own."""

    def copy_in(self, array):
        return array.view()


def test_a_copy_from_an_accelerator_is_charged_while_a_cpu_device_holds_it():
    budget = Budget(10_000)
    there = Place(Accelerator()).receive(ARRAY, None, budget)
    here = there.moved_to(Place(Viewing(1, 0)), budget)
    assert budget.used == ARRAY.nbytes
    del here
    assert budget.used == 0


def test_what_a_variable_keeps_of_a_value_pins_no_memory_of_the_accelerator():
    budget = Budget(10_000)
    value = Value.of(*Place(Accelerator()).receive(ARRAY, None, budget).as_output())
    buffer, kept = weakref.ref(value.data.buffer), (host_item(value), value.owner)
    del value
    assert buffer() is None and budget.used == kept[0].nbytes
