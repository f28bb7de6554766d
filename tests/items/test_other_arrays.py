import sys

import ml_dtypes
import numpy as np
import pytest

from execsvc.errors import InvalidArgumentError, UnimplementedError
from execsvc.items.arrays import as_array, to_torch
from execsvc.items.batches import stack_items
from execsvc.items.codec import decode, encode
from execsvc.items.dtypes import as_dtype


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def round_trip(item, arrays="numpy"):
    encoded = encode(item)
    return decode(encoded.layout, encoded.tobytes(), arrays)


class Exported:
    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return (self.device, 0)


def test_dlpack_is_viewed_on_the_cpu_and_refused_elsewhere():
    array = np.arange(6).reshape(2, 3).T
    assert np.shares_memory(as_array(Exported(array)), array)
    assert round_trip(Exported(array)).tolist() == array.tolist()
    with pytest.raises(InvalidArgumentError, match="copy it to the CPU"):
        encode(Exported(array, device=2))
    with pytest.raises(InvalidArgumentError, match="DLPack"):
        encode(Exported(np.zeros(1, "M8[s]")))


def test_other_values_are_not_arrays():
    assert [as_array(value) for value in (1, [1], np.float32(1), np.ndarray)] == [None] * 4


def test_one_row_of_a_tensor_travels_alone(torch):
    row = torch.rand(1024, 1024)[5]
    assert encode(row).nbytes == 4096
    assert as_array(row).ctypes.data == row.data_ptr()
    assert torch.equal(round_trip(row, "torch"), row)


def test_every_bfloat16_is_bit_exact(torch):
    bits = torch.arange(-(2**15), 2**15).to(torch.int16).reshape(256, 256).T
    tensor = bits.view(torch.bfloat16)
    assert round_trip(tensor).dtype == ml_dtypes.bfloat16
    received = round_trip(tensor, "torch")
    assert received.dtype == torch.bfloat16
    assert torch.equal(received.view(torch.int16), bits)


@pytest.mark.parametrize("name", ["bool", "uint16", "float16", "bfloat16", "float8_e5m2"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 3)])
def test_tensors_keep_dtype_and_shape(torch, name, shape):
    tensor = torch.ones(shape).to(getattr(torch, name))
    assert as_dtype(tensor.dtype).name == name
    received = round_trip({"x": tensor}, "torch")["x"]
    assert (received.dtype, received.shape) == (tensor.dtype, shape)
    assert received.float().tolist() == tensor.float().tolist()


def test_lazy_tensors_arrive_resolved_and_detached(torch):
    computed = torch.ones(2, requires_grad=True) * 3
    conjugate = torch.tensor([1 + 2j]).conj()
    received = round_trip([computed, conjugate, conjugate.imag], "torch")
    assert [tensor.tolist() for tensor in received] == [[3, 3], [1 - 2j], [-2]]
    assert not received[0].requires_grad


def test_tensors_without_plain_memory_are_refused(torch):
    with pytest.raises(InvalidArgumentError, match=r"tensor\.cpu\(\)"):
        encode(torch.ones(1, device="meta"))
    with pytest.raises(InvalidArgumentError, match="to_dense"):
        encode(torch.ones(1).to_sparse())


@pytest.mark.parametrize("dtype", [">f4", "U1", "M8[s]", "T", "i4,i4", ml_dtypes.int4])
def test_a_dtype_that_torch_lacks_is_refused(torch, dtype):
    with pytest.raises(InvalidArgumentError, match="torch has no dtype"):
        round_trip(np.zeros(1, dtype), "torch")


def test_torch_gets_a_copy_of_what_it_cannot_view(torch):
    assert to_torch(np.arange(3)[::-1]).tolist() == [2, 1, 0]
    frozen = np.frombuffer(b"\1", np.uint8)
    to_torch(frozen).add_(1)
    assert frozen[0] == 1


def test_batches_stack_to_tensors(torch):
    encoded = encode((np.ones(2, "f4"), 3))
    x, n = stack_items([(encoded.layout, encoded.tobytes())] * 2, arrays="torch")
    assert torch.equal(x, torch.ones(2, 2))
    assert torch.equal(n, torch.tensor([3, 3]))


def test_a_missing_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UnimplementedError, match="'torch' extra"):
        round_trip(np.ones(1), "torch")
    with pytest.raises(InvalidArgumentError, match="'numpy' or 'torch'"):
        round_trip(np.ones(1), "jax")
