"""Estimators in scikit-learn's form: they check, call and store."""
