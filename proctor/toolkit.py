"""Helpers for writing benchmarks, harnesses and scorers. They load on first use."""

from typing import TYPE_CHECKING

from proctor.core import lazy

if TYPE_CHECKING:
    from proctor.core.files import digest as digest
    from proctor.core.files import plain as plain
    from proctor.core.files import safe_name as safe_name
    from proctor.core.files import to_json as to_json
    from proctor.core.files import write_json as write_json
    from proctor.core.reasoning import split_reasoning as split_reasoning
    from proctor.core.reasoning import strip_reasoning as strip_reasoning
    from proctor.core.redaction import hide_named as hide_named
    from proctor.core.redaction import mask_arguments as mask_arguments
    from proctor.core.redaction import redact as redact
    from proctor.core.references import reference_kind as reference_kind
    from proctor.core.syntax import parse_python as parse_python
    from proctor.core.text import read_text as read_text
    from proctor.core.tool_calls import calls_in as calls_in
    from proctor.data.benchmark import distinct_ids as distinct_ids
    from proctor.data.choices import shuffled as shuffled
    from proctor.data.columns import Columns as Columns
    from proctor.data.columns import MissingColumn as MissingColumn
    from proctor.data.download import download as download
    from proctor.data.images.compare import same_picture as same_picture
    from proctor.data.images.prepare import prepare as prepare
    from proctor.data.prompts import bound_images as bound_images
    from proctor.data.prompts import boxed_prompt as boxed_prompt
    from proctor.data.prompts import choice_prompt as choice_prompt
    from proctor.data.prompts import style_setting as style_setting
    from proctor.data.rows import configs_of as configs_of
    from proctor.data.source import locate as locate
    from proctor.data.tables.table import column_key as column_key
    from proctor.data.values import listed_choices as listed_choices
    from proctor.data.values import unpacked as unpacked
    from proctor.options.parsers import choice as choice
    from proctor.options.parsers import http_url as http_url
    from proctor.options.parsers import integer as integer
    from proctor.options.parsers import number as number
    from proctor.options.sandbox import size as size
    from proctor.results.causes import states_several as states_several
    from proctor.sandboxes.variables import expand_variables as expand_variables
    from proctor.witness.network import route_to as route_to
else:
    __all__, __getattr__ = lazy.exports(__name__)
