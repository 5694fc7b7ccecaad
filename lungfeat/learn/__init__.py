"""scikit-learn estimators on arrays."""
