"""Checks derivatives against finite differences, through a stream of a real daemon."""

import numpy as np

import execsvc

STEP = 1e-6


def check_gradients(s, fn, *arrays, order=2, tolerance=1e-5):
    """Check both modes of `fn(*handles)`, which returns a handle or a tuple of them.

    Give float64 or complex128 arrays, away from any kink. With `order=2`, each mode is then
    differentiated by both.
    """
    random = np.random.default_rng(order)
    arrays = [np.asarray(each) for each in arrays]
    directions = [_random_like(random, each) for each in arrays]

    def outputs_of(*handles):
        made = fn(*handles)
        return [each for each in _listed(made) if each.dtype.kind in "fc"]

    def at(step):
        moved = [
            s.tensor(np.asarray(x + step * d)) for x, d in zip(arrays, directions, strict=True)
        ]
        return [each.result() for each in outputs_of(*moved)]

    slopes = [(up - down) / (2 * STEP) for up, down in zip(at(STEP), at(-STEP), strict=True)]
    weights = [_random_like(random, each) for each in slopes]

    def forward(*handles):
        return s.jvp(outputs_of, handles, directions)[1]

    def reverse(*handles):
        with s.tape() as tape:
            tape.watch(handles)
            outputs = outputs_of(*handles)
        found = tape.gradient(outputs, handles, output_gradients=weights)
        return [_dense(s, each, source) for each, source in zip(found, handles, strict=True)]

    handles = [s.tensor(each) for each in arrays]
    for tangent, slope in zip(forward(*handles), slopes, strict=True):
        _assert_same_type(tangent, slope)
        np.testing.assert_allclose(tangent.result(), slope, tolerance, tolerance, err_msg="forward")
    gradients = reverse(*handles)
    for gradient, array in zip(gradients, arrays, strict=True):
        _assert_same_type(gradient, array)
    pulled = _inner([each.result() for each in gradients], directions)
    np.testing.assert_allclose(
        pulled, _inner(weights, slopes), tolerance, tolerance, equal_nan=False, err_msg="reverse"
    )
    if order > 1:
        for mode in (reverse, forward):
            check_gradients(s, mode, *arrays, order=order - 1, tolerance=tolerance)


def _listed(made):
    return list(made) if isinstance(made, tuple | list) else [made]


def _random_like(random, array):
    real, imaginary = random.normal(size=(2, *np.shape(array)))
    return np.asarray(real + 1j * imaginary if np.iscomplexobj(array) else real, array.dtype)


def _inner(left, right):
    return sum(np.vdot(a, b).real for a, b in zip(left, right, strict=True))


def _dense(s, gradient, source):
    if gradient is None:
        return s.run("zeros_like", source)
    return gradient.dense() if isinstance(gradient, execsvc.IndexedSlices) else gradient


def _assert_same_type(handle, array):
    fetched = handle.result()
    assert (fetched.dtype, fetched.shape) == (array.dtype, array.shape)
