import numpy as np
import pytest

from kernels.cases import CASES, noise
from support.gradients import check_gradients


@pytest.mark.parametrize(("op", "shapes", "attributes"), CASES, ids=str)
def test_rule_matches_finite_differences(s, op, shapes, attributes):
    def squared(*inputs):
        # So that the second derivative of a linear op passes through its adjoint.
        result = s.run(op, *inputs, **attributes)
        return (result[0] if op == "top_k" else result) ** 2

    check_gradients(s, squared, *noise(*shapes))


def test_layer_norm_takes_a_bias_without_a_weight(s):
    check_gradients(s, lambda x, bias: s.run("layer_norm", x, bias=bias), *noise((3, 4), (4,)))


def test_traced_network_has_the_gradients_of_the_eager_one(s, svc):
    xp = s.xp

    def gradients(images, kernels, labels):
        with s.tape() as tape:
            tape.watch(kernels)
            features = xp.max_pool2d(xp.relu(xp.conv2d(xp.resize(images, (6, 6)), kernels)), 2)
            logits = xp.layer_norm(xp.reshape(xp.avg_pool2d(features, 2), (2, 3)))
            loss = -xp.sum(xp.log_softmax(logits) * xp.one_hot(labels, 3, dtype="f4"))
        return tape.gradient(loss, [kernels])[0]

    inputs = [*noise((2, 1, 9, 9), (3, 1, 3, 3), dtype="f4"), np.array([2, 0])]
    eager = gradients(*map(s.tensor, inputs)).result()
    traced = s.run(svc.function(gradients), *inputs).result()
    assert eager.any()
    np.testing.assert_allclose(traced, eager, rtol=1e-5, strict=True)
