"""The estimators that learn from arrays of features: the SVM, the regressions, Tucker, the perceptron and the guard."""
