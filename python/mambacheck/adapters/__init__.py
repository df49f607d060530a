"""Other people's implementations, ready for `check`. Each module needs the package it is named for.

mambacheck check mambacheck.adapters.transformers:mamba2
"""
