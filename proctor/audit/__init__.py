"""Checks on a finished run: the audit, and the gates on whole cells."""
