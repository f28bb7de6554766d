import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from execsvc.errors import InvalidArgumentError
from execsvc.ops.op import MAX_ATTRIBUTE_BYTES, MAX_INPUTS
from execsvc.ops.plan import plan
from execsvc.ops.table import all_ops, find_op
from execsvc_server.kernels.run import run_kernel
from ops.harness import sample, typed


class Untouchable:
    """Stands for a handle, where each of these would wait for the daemon."""

    def _fail(self, *args, **kwargs):
        raise AssertionError("an input was inspected")

    __bool__ = __eq__ = __index__ = __int__ = __float__ = __array__ = __iter__ = __len__ = _fail
    __hash__ = None


A, B, C = Untouchable(), Untouchable(), Untouchable()


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "inputs", "fields"),
    [
        ("add", (A, B), {}, [A, B], None),
        ("sum", (A,), {"axis": None}, [A], None),
        ("sum", (A,), {"axis": np.int64(1)}, [A], {"axis": 1}),
        ("reshape", (A, (2, 3)), {}, [A], {"shape": [2, 3]}),
        ("reshape", (A,), {"shape": [np.int8(2), 3]}, [A], {"shape": [2, 3]}),
        ("full", (2, 1j), {}, [], {"shape": [2], "fill_value": [0.0, 1.0]}),
        ("concat", ([A, B],), {"axis": 1}, [A, B], {"axis": 1}),
        ("concat", (A, B, C), {}, [A, B, C], None),
        ("clip", (A, B, C), {}, [A, B, C], {"has_min": True, "has_max": True}),
        ("clip", (A,), {"max": B}, [A, B], {"has_max": True}),
        (
            "getitem",
            (A, (B, ..., None, slice(2), -1)),
            {},
            [A, B],
            {"key": [{"part": "input"}, {"part": "ellipsis"}, None, [None, 2, None], -1]},
        ),
    ],
)
def test_bind_separates_untouched_inputs_from_attributes(name, args, kwargs, inputs, fields):
    bound, packed = find_op(name).bind(args, kwargs)
    assert type(bound) is tuple
    assert list(map(id, bound)) == list(map(id, inputs))
    assert packed == (msgpack.packb(fields) if fields else b"")


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "message"),
    [
        ("add", (A,), {}, r"add takes 2 inputs, not 1; its signature is add\(x1, x2\)"),
        ("add", (A, B, C), {}, "add takes at most 2 positional arguments, not 3"),
        ("sum", (A, 0), {}, r"at most 1 positional argument, .*sum\(x, \*, axis=None"),
        ("sum", (A,), {"dim": 0}, "sum has no attribute 'dim'.*axis=None"),
        ("sum", (A,), {"axis": 0.5}, "sum: attribute 'axis' must be an int or .*not 0.5"),
        ("sum", (A,), {"axis": True}, "'axis' must be"),
        ("sum", (A,), {"axis": B}, "'axis' must be"),
        ("sum", (A,), {"axis": 10**5000}, "does not fit in 64 bits"),
        ("sum", (A,), {"keepdims": 1}, "'keepdims' must be a bool"),
        ("reshape", (A,), {}, "reshape needs the attribute 'shape', an int or a tuple"),
        ("reshape", (A, 1), {"shape": 1}, "'shape' both by position and by keyword"),
        ("zeros", ((1,) * 65,), {}, "at most 64 dimensions"),
        ("zeros", (1,), {"device": 0}, "'device' must be a device's name, or None"),
        ("zeros", (1,), {"dtype": ("f4", (2,))}, "'dtype' must be a dtype"),
        ("astype", (A, "float33"), {}, "astype: attribute 'dtype' must be a dtype"),
        ("astype", (A, object), {}, "'dtype' must be a dtype"),
        ("concat", ([],), {}, "from 1 to 4096 inputs, not 0"),
        ("concat", (A,) * (MAX_INPUTS + 1), {}, "not 4097"),
        ("concat", ([A, B], 1), {}, "only keywords after a list"),
        ("clip", (A,), {"a_min": 0}, r"no attribute 'a_min'.*clip\(x, min=None, max=None\)"),
        ("clip", (), {}, "clip needs an input"),
        ("getitem", (A,), {}, "needs the attribute 'key'"),
        ("getitem", (A, slice(B)), {}, "a slice holds ints and None"),
        ("getitem", (A, "\ud800"), {}, "'key' must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_call_is_explained(name, args, kwargs, message):
    with pytest.raises(InvalidArgumentError, match=message):
        find_op(name).bind(args, kwargs)


@pytest.mark.parametrize("key", [3, slice(1, None, -1), "image", None, ...])
def test_bare_key_is_parsed_as_a_tuple_of_one(key):
    op = find_op("getitem")
    assert op.parse_attrs(op.bind((A, key), {})[1]) == {"key": (key,)}


def test_parsing_fills_in_defaults():
    assert find_op("sum").parse_attrs(b"") == {"axis": None, "dtype": None, "keepdims": False}


@pytest.mark.parametrize(
    "packed",
    [
        b"\xc1",
        b"\x81",
        b"\x80\x00",
        b"\x90",
        b"\x81\x01\x01",
        b"\x81\xc4\x01a\x01",
        b"\x81\xa1\xff\x01",
        b"\xdf\xff\xff\xff\xff",
        b"\x81\xa4axis" + b"\x91" * 900 + b"\x00",
        b"\x81\xa5dtype" + b"\x91" * 900 + b"\x00",
        b"\x91" * 5000,
        msgpack.packb({"axis": "0" * MAX_ATTRIBUTE_BYTES}),
    ],
    ids=lambda packed: packed[:8].hex(),
)
def test_malformed_attributes_are_refused(packed):
    with pytest.raises(InvalidArgumentError, match="sum"):
        plan("sum", (typed((2,)),), packed)


@pytest.mark.parametrize("name", all_ops())
def test_plan_checks_the_number_of_inputs(name):
    with pytest.raises(InvalidArgumentError, match=name):
        plan(name, (int,) * (MAX_INPUTS + 1), b"")


scalars = st.sampled_from(
    [None, True, 0, 1, -1, 2, 2**63 - 1, -(2**63), 2**64 - 1, 0.5, np.nan, "<f4", "|O", b"x"]
)
values = scalars | st.lists(scalars, max_size=3) | st.just([{"part": "input"}])


@pytest.mark.slow
@settings(max_examples=300)
@given(st.sampled_from([op for op in all_ops().values() if op.attributes]), st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_any_attributes_give_the_predicted_result_or_a_refusal(op, data):
    fields = data.draw(st.dictionaries(st.sampled_from(list(op.attributes)), values, max_size=3))
    inputs = [sample((2, 1), "i4")] * len(op.inputs)
    try:
        planned = plan(op.name, (typed((2, 1), "i4"),) * len(inputs), msgpack.packb(fields))
        if planned.nbytes > 1000:
            return
        outputs = run_kernel(np, planned, inputs)
    except InvalidArgumentError:
        return
    assert not planned.exact or tuple((o.dtype, o.shape) for o in outputs) == planned.outputs
