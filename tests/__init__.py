"""Tests that cross a boundary: other processes, real clients and the real Redis."""
