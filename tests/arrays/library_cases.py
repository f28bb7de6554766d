"""Run as a program, since SciPy reads SCIPY_ARRAY_API once, when it is imported."""

import sys

import numpy as np

import execsvc

RANDOM = np.random.default_rng(0)
LABELS = np.arange(60) % 3
POINTS = RANDOM.normal(size=(60, 4)) + LABELS[:, None]


def agree(xp, compute, *arrays):
    result = compute(*map(xp.asarray, arrays))
    assert isinstance(result, execsvc.Handle), f"{compute} left the daemon"
    np.testing.assert_allclose(result.result(), compute(*arrays), rtol=1e-6, atol=1e-9)


def scipy_cases(svc):
    from scipy import cluster, fft, integrate, special, stats

    xp = svc.stream().xp
    agree(xp, lambda x: special.softmax(x, axis=1), POINTS)
    agree(xp, lambda x: special.logsumexp(x, axis=0), POINTS)
    agree(xp, stats.zscore, POINTS)
    agree(xp, stats.skew, POINTS)
    agree(xp, fft.rfft, POINTS)
    agree(xp, integrate.trapezoid, POINTS)
    agree(xp, cluster.vq.whiten, POINTS)


def sklearn_cases(svc):
    import sklearn
    from sklearn import decomposition, discriminant_analysis, linear_model, metrics, preprocessing

    def classify(x, y):
        return discriminant_analysis.LinearDiscriminantAnalysis().fit(x, y).predict(x)

    xp, other = svc.stream().xp, svc.stream().xp
    sklearn.set_config(array_api_dispatch=True)
    agree(xp, preprocessing.MinMaxScaler().fit_transform, POINTS)
    agree(xp, preprocessing.StandardScaler().fit_transform, POINTS)
    agree(xp, decomposition.PCA(2, svd_solver="full").fit_transform, POINTS)
    agree(xp, classify, POINTS, LABELS)
    agree(xp, lambda x, y: linear_model.Ridge(solver="svd").fit(x, y).predict(x), POINTS, LABELS)
    agree(xp, metrics.pairwise.rbf_kernel, POINTS)
    assert metrics.f1_score(xp.asarray(LABELS), other.asarray(LABELS), average="macro") == 1


if __name__ == "__main__":
    library, target = sys.argv[1:]
    with execsvc.connect(target) as svc:
        {"scipy": scipy_cases, "sklearn": sklearn_cases}[library](svc)
        svc.sync()
