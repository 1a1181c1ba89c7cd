"""Helpers that several families of methods use."""
