"""One module or folder for each kind of model, and validation. Estimators see only arrays."""
