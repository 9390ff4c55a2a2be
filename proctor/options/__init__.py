"""Typed options, shared by pytest's command line, its ini file and the `proctor` command.

An option is a constant in a module beside its owner. Read one with `options[TEMPERATURE]`. The
modules load at every start, so they import nothing heavy.
"""

from proctor.options.discovery import add_arguments, declared, declared_in, installed, sections
from proctor.options.option import SANDBOX, Affects, Option, long_spelling
from proctor.options.parsers import boolean, choice, http_url, integer, number
from proctor.options.values import Options

value, repeated, flag = Option.value, Option.repeated, Option.flag
