"""Rows that are not one array in memory: files, chunks, Dask collections and tensors."""
