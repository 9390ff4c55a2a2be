"""Operations as the official rules find them: by method name, whether or not the code ran."""

import ast
import re
import warnings
from collections.abc import Sized

from proctor import Json
from proctor.toolkit import parse_python

MAX_UNROLLED = 50

_OTHER = {"crop": "crop", "rotate": "rotate", "resize": "resize"} | dict.fromkeys(
    [
        *("enhance", "filter", "convert", "point", "paste", "putalpha", "putpixel"),
        *("autocontrast", "rectangle", "line", "ellipse", "polygon", "text"),
    ],
    "enhance",
)
_CV2 = (
    {"resize": "resize", "flip": "flip"}
    | dict.fromkeys(["warpaffine", "getrotationmatrix2d", "warpperspective"], "rotate")
    | dict.fromkeys(
        [
            *("rectangle", "line", "circle", "ellipse", "polylines", "puttext", "canny", "sobel"),
            *("laplacian", "scharr", "blur", "gaussianblur", "medianblur", "bilateralfilter"),
            *("filter2d", "erode", "dilate", "morphologyex", "cvtcolor", "equalizehist"),
            *("clahe", "convertscaleabs", "threshold", "adaptivethreshold"),
        ],
        "enhance",
    )
)
_IMAGE_NAME = re.compile(r"[\w{}.-]+\.(?:png|jpe?g|bmp|gif|tiff?)\b", re.IGNORECASE)


def static_operations(code: str) -> list[Json]:
    """Each operation as {op, save, line}. Code that does not parse has none."""
    reader = _Reader()
    try:
        with warnings.catch_warnings(action="ignore"):
            reader.visit(parse_python(code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    return [
        {
            "op": op,
            "save": next((name for at, name in reader.saves if at >= line), ""),
            "line": line,
        }
        for line, op in sorted(reader.found, key=lambda found: found[0])
    ]


class _Reader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.found: list[tuple[int, str]] = []
        self.saves: list[tuple[int, str]] = []
        self._lengths: dict[str, int] = {}
        self._file_names: dict[str, str] = {}
        self._repeats = 1

    def visit_Assign(self, node: ast.Assign) -> None:
        if isinstance(target := node.targets[0], ast.Name):
            if (length := self._length(node.value)) is not None:
                self._lengths[target.id] = length
            self._file_names[target.id] = self._file_name(node.value)
        self.generic_visit(node)

    def visit_For(self, node: ast.For) -> None:
        outside, length = self._repeats, self._length(node.iter)
        self._repeats *= 1 if length is None else length
        for statement in node.body + node.orelse:
            self.visit(statement)
        self._repeats = outside

    def visit_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Attribute):
            method = node.func.attr.lower()
            times = self._repeats if 1 < self._repeats <= MAX_UNROLLED else 1
            if op := self._operation(method, node):
                self.found += [(node.lineno, op)] * times * (2 if method == "point" else 1)
            if method in ("save", "imwrite") and node.args:
                self.saves.append((node.lineno, self._file_name(node.args[0])))
        self.generic_visit(node)

    def _operation(self, method: str, node: ast.Call) -> str | None:
        root = node.func
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id.lower().startswith("cv2"):
            return _CV2.get(method)
        if method == "transpose" and node.args:
            how = node.args[0]
            is_other = isinstance(how, ast.Attribute) and "FLIP" not in how.attr.upper()
            return "enhance" if is_other else "flip"
        if method == "resize" and any(op == "crop" for _, op in self.found):
            return None
        return _OTHER.get(method)

    def _file_name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name):
            return self._file_names.get(node.id, "")
        return next(iter(_IMAGE_NAME.findall(ast.unparse(node)[:2000])), "")

    def _length(self, node: ast.expr) -> int | None:
        """How many items a loop over `node` takes, if the text alone shows it."""
        items: Sized | None = None
        match node:
            case ast.List(elts) | ast.Tuple(elts) | ast.Set(elts):
                items = elts
            case ast.Dict(keys):
                items = keys
            case ast.Name(name):
                return self._lengths.get(name)
            case ast.Call(ast.Name("enumerate"), [inner, *_]):
                return self._length(inner)
            case ast.Call(ast.Attribute(inner, "items" | "keys" | "values")):
                return self._length(inner)
            case ast.Call(ast.Name("range"), bounds):
                try:
                    return len(range(*map(ast.literal_eval, bounds)))
                except (ValueError, TypeError, OverflowError):
                    return None
        return None if items is None else len(items)
