"""Runs the model's code and notes each image operation as it happens.

Every call and slice in the code is routed through `Tracer`, which recognises the library function
itself rather than its spelling. So aliases are seen, dead code is not, and what a library does
inside is not counted twice. An operation that returns its input unchanged is not noted.
"""

from __future__ import annotations

import ast
import json
import linecache
import os
import sys
import traceback
from collections import Counter
from pathlib import Path
from typing import Any

FILE = "<code>"
HOOK = "__proctor__"
MAX_REPEATS = 50
# A smaller array is a kernel, a matrix or a table.
MIN_SIDE = 8

# By module or class, then by what is noted: the names of the functions.
_TABLE = {
    "PIL.Image:Image": {
        "crop": "crop",
        "rotate": "rotate transform",
        "flip": "transpose",
        "resize": "resize reduce thumbnail",
        "grayscale": "convert",
        "enhance": "filter point",
        "draw": "paste putalpha putpixel",
        "save": "save",
    },
    "PIL.Image": {"enhance": "blend eval", "open": "open"},
    "PIL.ImageOps": {
        "crop": "crop fit",
        "flip": "flip mirror",
        "resize": "scale contain cover pad",
        "enhance": "posterize solarize colorize",
        **{name: name for name in ("autocontrast", "equalize", "grayscale", "invert")},
    },
    "PIL.ImageChops": {"invert": "invert"},
    "PIL.ImageEnhance:_Enhance": {"enhance": "enhance"},
    "PIL.ImageDraw:ImageDraw": {"draw": "rectangle line ellipse circle polygon text point"},
    "cv2": {
        "crop": "getRectSubPix",
        "rotate": "rotate warpAffine warpPerspective",
        "flip": "flip",
        "resize": "resize pyrUp pyrDown",
        "grayscale": "cvtColor",
        "blur": "blur GaussianBlur medianBlur boxFilter",
        "denoise": "bilateralFilter fastNlMeansDenoising fastNlMeansDenoisingColored",
        "edge_detect": "Canny Sobel Laplacian Scharr",
        "threshold": "threshold adaptiveThreshold inRange",
        "equalize": "equalizeHist",
        "invert": "bitwise_not",
        "enhance": "filter2D erode dilate morphologyEx convertScaleAbs addWeighted normalize LUT",
        "draw": "rectangle line circle ellipse polylines putText drawContours",
        "open": "imread",
        "save": "imwrite",
    },
    "cv2:CLAHE": {"equalize": "apply"},
    "numpy": {"flip": "flip fliplr flipud", "rotate": "rot90", "enhance": "clip"},
    "scipy.ndimage": {
        "rotate": "rotate",
        "resize": "zoom",
        "blur": "gaussian_filter uniform_filter",
        "denoise": "median_filter",
        "edge_detect": "sobel laplace",
        "enhance": "convolve",
    },
    "matplotlib.pyplot": {"save": "savefig imsave"},
    "matplotlib.figure:Figure": {"save": "savefig"},
}
WATCHED: dict[str, list[tuple[str, str]]] = {}
for _owner, _kinds in _TABLE.items():
    for _kind, _names in _kinds.items():
        for _name in _names.split():
            WATCHED.setdefault(_name, []).append((_owner, _kind))


def recognise(function: Any, name: str) -> tuple[str, str] | None:
    """The function's owner and kind, if it is one of the table's."""
    for owner, kind in WATCHED[name]:
        module, _, class_name = owner.partition(":")
        home = sys.modules.get(module)
        if class_name:
            home = getattr(home, class_name, None)
            if home and isinstance(getattr(function, "__self__", None), home):
                return owner, kind
        if getattr(home, name, None) is function:
            return owner, kind
    return None


def size_of(value: Any) -> tuple[int, int] | None:
    """The height and width of a picture, or None for anything else."""
    pillow, numpy = sys.modules.get("PIL.Image"), sys.modules.get("numpy")
    if pillow and isinstance(value, pillow.Image):
        return value.height, value.width
    if numpy and isinstance(value, numpy.ndarray) and value.ndim in (2, 3):
        return value.shape[:2] if min(value.shape[:2]) >= MIN_SIDE else None
    return None


def is_grey(picture: Any) -> bool:
    return picture.mode in ("L", "LA", "1") if hasattr(picture, "mode") else picture.ndim == 2


def unchanged(before: Any, after: Any) -> bool:
    return size_of(before) == size_of(after) and bool(before.tobytes() == after.tobytes())


def what_happened(kind: str, name: str, given: list[Any], result: Any) -> str | None:
    """The operation that a finished call amounts to. `given` holds its object and arguments."""
    if kind == "draw" or name == "thumbnail":
        return kind
    # An ImageEnhance object holds its picture, and cv2.threshold returns a pair.
    source = next((p for v in given if size_of(p := getattr(v, "image", v))), None)
    result = result[-1] if isinstance(result, tuple) else result
    if source is None or not size_of(result) or unchanged(source, result):
        return None
    if kind == "grayscale":
        # Other conversions, such as to RGB, change how pixels are stored and not what they show.
        return kind if is_grey(result) and not is_grey(source) else None
    if name == "transpose":
        return "flip" if given[-1] in (0, 1) else "rotate"
    return kind


class Tracer:
    def __init__(self, job: dict[str, Any]) -> None:
        self._trace = job["trace"]
        self._redirected: list[str] = job["redirected"]
        self._next_index: int = job["next_index"]
        self._saved_as: dict[str, str] = {}
        self._counts: Counter[tuple[str, int]] = Counter()

    def note(self, kind: str, line: int) -> None:
        self._counts[kind, line] += 1
        if self._counts[kind, line] <= MAX_REPEATS + 1:
            with Path(self._trace).open("a") as trace:
                trace.write(json.dumps({"name": kind, "line": line}) + "\n")

    def function(self, function: Any, line: int, kept: bool) -> Any:
        """The function itself, or a stand-in that also notes what it did."""
        name = getattr(function, "__name__", "")
        known = type(name) is str and name in WATCHED and recognise(function, name)
        if not known:
            return function
        owner, kind = known
        counts = kept or kind == "draw" or name == "thumbnail"

        def watched(*arguments: Any, **keywords: Any) -> Any:
            if kind in ("open", "save") and owner.split(".")[0].split(":")[0] in self._redirected:
                arguments = self._redirect(kind, arguments)
            result = function(*arguments, **keywords)
            given = [getattr(function, "__self__", None), *arguments, *keywords.values()]
            if kind == "save":
                self.note(kind, line)
            elif kind != "open" and counts and (done := what_happened(kind, name, given, result)):
                self.note(done, line)
            return result

        return watched

    def item(self, value: Any, key: Any, line: int) -> Any:
        result = value[key]
        size = size_of(value)
        if size and size_of(result):
            parts = key if isinstance(key, tuple) else (key,)
            if parts[0] is Ellipsis:
                parts = (slice(None),) * (value.ndim - len(parts) + 1) + parts[1:]
            if all(isinstance(part, slice) for part in parts[:2]):
                for kind in _sliced(parts[:2], size):
                    self.note(kind, line)
        return result

    def __getitem__(self, key: Any) -> Any:
        # Turns the text between a subscript's brackets into a value.
        return key

    def _redirect(self, kind: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Thyme and DeepEyes name files as they did in training, wherever those now lie."""
        if not arguments or not isinstance(arguments[0], str | os.PathLike):
            return arguments
        given = Path(arguments[0])
        folder = Path(os.environ["PROCESSED_IMAGE_SAVE_PATH"])
        if kind == "save":
            if str(given) not in self._saved_as:
                self._saved_as[str(given)] = str(folder / f"image_{self._next_index}.png")
                self._next_index += 1
            return self._saved_as[str(given)], *arguments[1:]
        places = [self._saved_as.get(str(given), "")]
        if given.stem.startswith("image_"):
            places += [str(home / f"{given.stem}.png") for home in (folder.parent, folder)]
        return next(filter(os.path.isfile, places), arguments[0]), *arguments[1:]


def _sliced(parts: tuple[slice, ...], size: tuple[int, int]) -> list[str]:
    spans = [(range(side)[part], side) for part, side in zip(parts, size, strict=False)]
    happened = {
        "crop": any(len(span) * abs(span.step) < side for span, side in spans),
        "resize": any(abs(span.step) > 1 for span, _ in spans),
        "flip": any(span.step < 0 for span, _ in spans),
    }
    return [kind for kind, did in happened.items() if did]


class Rewriter(ast.NodeTransformer):
    """`f(x)` becomes `hook.function(f, ...)(x)`, and `a[i:j]` becomes `hook.item(a, ...)`."""

    def __init__(self, tree: ast.AST) -> None:
        self._discarded = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        kept = ast.Constant(node not in self._discarded)
        node.func = _hook("function", node, node.func, ast.Constant(node.lineno), kept)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        is_slice = any(isinstance(part, ast.Slice) for part in parts)
        if not is_slice or not isinstance(node.ctx, ast.Load) or node in self._discarded:
            return node
        key = ast.Subscript(ast.Name(HOOK, ast.Load()), node.slice, ast.Load())
        return _hook("item", node, node.value, key, ast.Constant(node.lineno))


def _hook(method: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    target = ast.Attribute(ast.Name(HOOK, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(target, list(arguments), []), at)


def _show_error(error: BaseException) -> None:
    """Print a traceback with the model's own frames, as if nothing stood between."""
    shown = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in shown.stack if frame.filename == FILE]
    shown.stack = traceback.StackSummary.from_list(frames)
    sys.stderr.writelines(shown.format(chain=False))


def main() -> None:
    job = json.load(sys.stdin)
    code = job["code"]
    linecache.cache[FILE] = (len(code), None, code.splitlines(keepends=True), FILE)
    sys.path[0] = str(Path.cwd())
    try:
        tree = ast.parse(code, FILE)
        tree = ast.fix_missing_locations(Rewriter(tree).visit(tree))
        program = compile(tree, FILE, "exec", dont_inherit=True)
        exec(program, {"__name__": "__main__", HOOK: Tracer(job)})
    except Exception as error:  # noqa: BLE001 - whatever the code raises is for the model to read.
        _show_error(error)
        sys.exit(1)


if __name__ == "__main__":
    main()
