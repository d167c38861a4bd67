"""A stand-in for ``cuml.svm``, with only what the binary SVC of cuML 26.10 offers.

From its source: the constructor takes keywords only; the second class is the positive one; ``dual_coef_`` is
(1, vectors) and ``intercept_`` (1,); ``support_`` is int32 and ``n_support_`` one number; and arrays come
back as NumPy's when ``output_type`` says so. Nothing promises the order of ``support_``, so it is shuffled.
"""

import numpy as np
import sklearn.svm


class SVC:
    __slots__ = (
        "_fitted",
        "cache_size",
        "dual_coef_",
        "intercept_",
        "n_support_",
        "support_",
        "support_vectors_",
    )

    def __init__(self, *, C=1.0, kernel="rbf", gamma="scale", tol=1e-3, cache_size=1024.0, output_type=None):
        assert output_type == "numpy"
        assert isinstance(gamma, float), 'cuML would recompute "scale" for each pair'
        self.cache_size, self._fitted = cache_size, sklearn.svm.SVC(C=C, kernel=kernel, gamma=gamma, tol=tol)

    def fit(self, X, y, sample_weight=None):
        assert X.dtype == np.float64
        X = X.get()  # cuML would take a host array too, but it is to be fed from the card
        assert len(np.unique(y)) == 2, "a multiclass fit has no arrays"
        fitted = self._fitted.fit(X, y, sample_weight)
        order = np.random.default_rng(0).permutation(len(fitted.support_))
        self.support_, self.support_vectors_ = fitted.support_[order], fitted.support_vectors_[order]
        self.dual_coef_, self.intercept_, self.n_support_ = (
            fitted.dual_coef_[:, order],
            fitted.intercept_,
            len(order),
        )
        return self

    def decision_function(self, X):
        return self._fitted.decision_function(X)
