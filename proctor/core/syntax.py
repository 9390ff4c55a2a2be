"""Parsing Python text from any thread."""

import ast
import threading
import warnings

# In some releases of Python 3.11 and 3.12, two threads that parse at once raise SystemError.
_ONE_AT_A_TIME = threading.Lock()


def parse_python(source: str, mode: str = "exec") -> ast.AST:
    """`ast.parse`, safe in any thread."""
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An odd escape in a model's code is not the user's fault.
        return ast.parse(source, mode=mode)
