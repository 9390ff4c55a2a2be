"""Readiness tests, to run before a long evaluation."""
