"""Runs one computation on a device and on cpu:0, and says how the two differ."""

import contextlib

import numpy as np

import execsvc
from devices.conformance_gaps import is_gap
from execsvc.graph.graph import operand_of
from functions.xla.values import are_alike

PATIENCE = 60
# Their vectors are not unique, but what they multiply to is.
_FACTORS = {
    "qr": lambda q, r: [q @ r, np.tril(r, -1), q.conj().mT @ q],
    "svd": lambda u, s, vh: [s, u * s[..., None, :] @ vh, u.conj().mT @ u],
    "eigh": lambda w, v: [w, v * w[..., None, :] @ v.conj().mT, v.conj().mT @ v],
}
_MIXING = ("fft", "conv", "det", "qr")


def has_defined_values(case):
    """Which elements an infinity or a NaN reaches in these ops depends on the method."""
    if case.op == "vector_norm" and case.arrays[0].dtype == np.float16:
        return not (abs(case.arrays[0]) > 255).any()  # NumPy's squares overflow, and wider do not.
    mixes = any(part in case.op for part in _MIXING) and "shift" not in case.op
    return not mixes or all(np.isfinite(each).all() for each in case.arrays)


def outcome(s, device, compute, arrays):
    """Return the arrays that `compute(s, handles)` gives, or its error."""
    try:
        made = compute(s, [s.tensor(each) for each in arrays])
        assert {each.device for each in made} <= {device}
        return [np.asarray(each.result(timeout=PATIENCE)) for each in made]
    except execsvc.Error as error:
        with contextlib.suppress(execsvc.Error):
            s.sync(timeout=PATIENCE)
        return error


def _in_order(op, arrays):
    """Undo the choices that the standard leaves open."""
    if op == "unique_values":
        return [np.sort(each) for each in arrays]
    if op in _FACTORS:
        return _FACTORS[op](*arrays)
    if op in ("eig", "eigvals"):
        # By size, since the rounding of its real part decides the order of a conjugate pair.
        return [np.sort(abs(arrays[0]))]
    return arrays


def difference(op, actual, expected, by_value):
    if isinstance(actual, Exception) or isinstance(expected, Exception):
        alike = type(actual) is type(expected)
    else:
        alike = list(map(operand_of, actual)) == list(map(operand_of, expected))
        if alike and by_value:
            with np.errstate(all="ignore"):
                pairs = zip(_in_order(op, actual), _in_order(op, expected), strict=True)
            alike = all(are_alike(op, *pair) for pair in pairs)
    return None if alike else f"gave {actual!r:.700}\n  and not {expected!r:.700}"


def both_modes(compute):
    """Return what computes the gradients and the tangents of `compute`, in the same way."""

    def differentiate(s, handles):
        def is_inexact(each):
            return each.dtype.kind in "fc"

        def of_sources(*sources):
            given = iter(sources)
            made = compute(s, [next(given) if is_inexact(each) else each for each in handles])
            return list(filter(is_inexact, made))

        sources = list(filter(is_inexact, handles))
        with s.tape() as tape:
            tape.watch(sources)
            outputs = of_sources(*sources)
        gradients = tape.gradient(outputs, sources, output_gradients=outputs)
        found = [*gradients, *s.jvp(of_sources, sources, sources)[1]]
        return [
            each.dense() if isinstance(each, execsvc.IndexedSlices) else each
            for each in found
            if each is not None
        ]

    return differentiate


class Pair:
    """A stream on the device that is tested, and one on cpu:0."""

    def __init__(self, device, tested, reference):
        self.device, self.tested, self.reference = device, tested, reference

    def compare(self, op, compute, arrays, is_listed=False, by_value=True):
        """Return a complaint, or None."""
        actual = outcome(self.tested, self.device, compute, arrays)
        if is_listed:
            refused = isinstance(actual, execsvc.UnimplementedError)
            return None if refused else f"is a listed gap, but gave {actual!r:.300}"
        return difference(op, actual, outcome(self.reference, "cpu:0", compute, arrays), by_value)

    def check(self, cases, transform=lambda compute: compute):
        complaints = []
        for case in cases:
            is_listed = is_gap(self.device, case.op, case.dtypes)
            compute, by_value = transform(case.run), has_defined_values(case)
            if found := self.compare(case.op, compute, case.arrays, is_listed, by_value):
                dtypes = ", ".join(map(str, case.dtypes))
                complaints.append(f"{case.op} [{dtypes}] of {case[1:]!r:.700}\n  {found}")
        assert not complaints, f"{len(complaints)} differ:\n" + "\n".join(complaints)
