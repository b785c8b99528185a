"""The default estimator. Read `model.py` first: it states in plain NumPy what `search.py` computes quickly."""
