"""The 14 image tools of atomic mode. Each takes and returns an RGB image."""

import math
from typing import Annotated, Any, ClassVar

import msgspec
from PIL import Image as Pillow
from PIL import ImageEnhance, ImageFilter, ImageOps
from PIL.Image import Image, Resampling

from proctor import Json
from proctor.agentic_mme.frames import MAX_SIDE

from .tool import Tool, ToolError, about, advice

MAX_PIXELS = 64_000_000
# Non-local means takes seconds for each million pixels, in a thread that cannot be cancelled.
MAX_DENOISED_PIXELS = 25_000_000
MAX_RADIUS = 1000

Index = Annotated[int, advice("The image to work on, by its index.", minimum=0)]
Label = Annotated[Any, advice("A few words on what the result is for.", type="string")]
Factor = Annotated[float, about("1 changes nothing, more raises it, less lowers it.")]


def _whole(description: str) -> msgspec.Meta:
    """For a float that is declared as an integer, and is cut to one."""
    return advice(description, whole=True)


def _holdable(width: float, height: float) -> tuple[int, int]:
    if not (width * height <= MAX_PIXELS and max(width, height) <= MAX_SIDE):
        raise ToolError(
            f"The result would be {width:.0f}x{height:.0f} pixels. The limit is "
            f"{MAX_PIXELS // 10**6} million pixels and {MAX_SIDE} a side. Ask for less."
        )
    if min(width, height) < 1:
        raise ToolError("The result would have no pixels. Ask for a larger one.")
    return int(width), int(height)


class ImageTool(Tool, kw_only=True):
    asked_for: ClassVar[tuple[str, ...]] = ("image_index",)
    image_index: Index = 0
    label: Label = ""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            numbers = value if isinstance(value, list) else [value]
            if any(isinstance(n, float) and not math.isfinite(n) for n in numbers):
                raise ValueError(f"`{name}` must be finite")

    def apply(self, image: Image) -> Image:
        raise NotImplementedError

    def report(self, source: Image) -> Json:
        """The parameters, as the tool's message repeats them."""
        fields = msgspec.structs.asdict(self)
        return {name: v for name, v in fields.items() if name != "image_index" and v is not None}


class Crop(ImageTool, kw_only=True):
    """Cut out a region, and enlarge it if asked."""

    name = "crop"
    asked_for = ("image_index", "bbox_2d")
    bbox_2d: Annotated[
        list[float],
        about(
            "[x1, y1, x2, y2], each from 0 to 1000: (0, 0) is the image's top left corner and "
            "(1000, 1000) its bottom right, whatever its size in pixels.",
            min_length=4,
            max_length=4,
        ),
    ] = msgspec.field(default_factory=lambda: [0.0, 0.0, 1000.0, 1000.0])
    zoom_scale: Annotated[
        float, advice("How many times to enlarge the region.", minimum=0.5, maximum=5.0)
    ] = 1.0

    def _box(self, image: Image) -> tuple[int, int, int, int]:
        def pixels(values: list[float], side: int) -> list[int]:
            return sorted(int(min(max(value, 0), 1000) / 1000 * side) for value in values)

        left, right = pixels(self.bbox_2d[0::2], image.width)
        top, bottom = pixels(self.bbox_2d[1::2], image.height)
        if left == right or top == bottom:
            raise ToolError("bbox_2d holds no pixel. Give [x1, y1, x2, y2] from 0 to 1000.")
        return left, top, right, bottom

    def apply(self, image: Image) -> Image:
        region = image.crop(self._box(image))
        if self.zoom_scale <= 1:
            return region
        size = _holdable(region.width * self.zoom_scale, region.height * self.zoom_scale)
        return region.resize(size, Resampling.LANCZOS)

    def report(self, source: Image) -> Json:
        boxes = {"bbox_normalized": self.bbox_2d, "bbox_absolute": self._box(source)}
        return {"label": self.label, **boxes, "zoom_scale": self.zoom_scale}


class Rotate(ImageTool, kw_only=True):
    """Turn the image about its centre."""

    name = "rotate"
    angle: Annotated[float, about("Degrees anticlockwise; negative turns clockwise.")]
    expand: Annotated[bool, about("Grow the canvas so that no corner is lost.")] = True

    def apply(self, image: Image) -> Image:
        if self.expand and self.angle % 90:
            radians = math.radians(self.angle % 360)
            cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
            width, height = image.size
            _holdable(width * cos + height * sin, width * sin + height * cos)
        return image.rotate(self.angle, expand=self.expand)


class Mirror(ImageTool, kw_only=True):
    """Mirror the image. Horizontal swaps left and right."""

    name = "flip"
    direction: Annotated[str, advice(enum=["horizontal", "vertical", "both"])] = "horizontal"

    def apply(self, image: Image) -> Image:
        if self.direction.lower() in ("vertical", "v", "top_bottom", "tb"):
            return ImageOps.flip(image)
        mirrored = ImageOps.mirror(image)
        both = self.direction.lower() in ("both", "b", "hv")
        return ImageOps.flip(mirrored) if both else mirrored


class Resize(ImageTool, kw_only=True):
    """Scale the image, to a width and height in pixels or by a factor."""

    name = "resize"
    width: Annotated[float, _whole("In pixels; give height too.")] | None = None
    height: Annotated[float, _whole("In pixels; give width too.")] | None = None
    scale: Annotated[float, about("2 doubles each side.")] | None = None

    def apply(self, image: Image) -> Image:
        if self.width and self.height:
            size = _holdable(self.width, self.height)
        elif self.scale is not None:
            size = _holdable(image.width * max(self.scale, 0), image.height * max(self.scale, 0))
        else:
            raise ToolError("Give both width and height, or give scale.")
        return image.resize(size, Resampling.LANCZOS)


class Enhance(ImageTool, kw_only=True):
    """Change brightness, contrast and sharpness, in that order."""

    name = "enhance"
    brightness: Factor = 1.0
    contrast: Factor = 1.0
    sharpness: Factor = 1.0

    def apply(self, image: Image) -> Image:
        for enhancer, factor in (
            (ImageEnhance.Brightness, self.brightness),
            (ImageEnhance.Contrast, self.contrast),
            (ImageEnhance.Sharpness, self.sharpness),
        ):
            if factor != 1:
                image = enhancer(image).enhance(factor)
        return image


class Autocontrast(ImageTool, kw_only=True):
    """Stretch the tones to run from black to white."""

    name = "autocontrast"
    cutoff: Annotated[float, about("Percent of pixels to ignore at each end.")] = 0

    def apply(self, image: Image) -> Image:
        return ImageOps.autocontrast(image, self.cutoff)


class Blur(ImageTool, kw_only=True):
    """Apply a Gaussian blur."""

    name = "blur"
    radius: Annotated[float, _whole("In pixels.")] = 2

    def apply(self, image: Image) -> Image:
        if abs(self.radius) > MAX_RADIUS:
            raise ToolError(f"blur takes a radius of up to {MAX_RADIUS}. Ask for less.")
        return image.filter(ImageFilter.GaussianBlur(int(self.radius)))


class Denoise(ImageTool, kw_only=True):
    """Remove grain and speckles."""

    name = "denoise"
    strength: Annotated[float, _whole("From 1 to 30. More removes more noise, and detail.")] = 10

    def apply(self, image: Image) -> Image:
        import cv2
        import numpy

        if image.width * image.height > MAX_DENOISED_PIXELS:
            limit = MAX_DENOISED_PIXELS // 10**6
            raise ToolError(f"denoise takes up to {limit} million pixels. Crop or resize first.")
        strength = float(int(self.strength))
        # OpenCV expects BGR, but the official tool gives it RGB, and the pixels must match.
        pixels = numpy.asarray(image)
        clean = cv2.fastNlMeansDenoisingColored(pixels, None, strength, strength, 7, 21)
        return Pillow.fromarray(clean)


class EdgeDetect(ImageTool, kw_only=True):
    """Show outlines, white on black."""

    name = "edge_detect"
    method: Annotated[str, advice(enum=["canny", "sobel", "simple"])] = "canny"

    def apply(self, image: Image) -> Image:
        if self.method.lower() not in ("canny", "sobel"):
            return image.filter(ImageFilter.FIND_EDGES)
        import cv2
        import numpy

        grey = numpy.asarray(image.convert("L"))
        if self.method.lower() == "canny":
            edges = cv2.Canny(grey, 100, 200)
        else:
            across, down = (cv2.Sobel(grey, cv2.CV_64F, x, 1 - x, ksize=3) for x in (1, 0))
            edges = cv2.magnitude(across, down).clip(0, 255).astype("uint8")
        return Pillow.fromarray(edges).convert("RGB")


class Threshold(ImageTool, kw_only=True):
    """Split the grey levels at a value. Above it, binary gives white, binary_inv black and trunc
    the value itself; tozero blackens everything else."""

    name = "threshold"
    value: Annotated[float, _whole("A grey level, from 0 to 255.")] = 128
    mode: Annotated[str, advice(enum=["binary", "binary_inv", "trunc", "tozero"])] = "binary"

    def apply(self, image: Image) -> Image:
        value = min(max(int(self.value), -1), 255)
        below, above = range(value + 1), range(value + 1, 256)
        table = {
            "binary_inv": [255] * len(below) + [0] * len(above),
            "trunc": [*below] + [max(value, 0)] * len(above),
            "tozero": [0] * len(below) + [*above],
        }.get(self.mode.lower(), [0] * len(below) + [255] * len(above))
        return image.convert("L").point(table).convert("RGB")


class Grayscale(ImageTool, kw_only=True):
    """Remove the colour."""

    name = "grayscale"

    def apply(self, image: Image) -> Image:
        return ImageOps.grayscale(image).convert("RGB")


class Sharpen(ImageTool, kw_only=True):
    """Make edges crisper."""

    name = "sharpen"

    def apply(self, image: Image) -> Image:
        return image.filter(ImageFilter.SHARPEN)


class Invert(ImageTool, kw_only=True):
    """Make the negative."""

    name = "invert"

    def apply(self, image: Image) -> Image:
        return ImageOps.invert(image)


class Equalize(ImageTool, kw_only=True):
    """Spread the tones evenly, which brings out faint detail."""

    name = "equalize"

    def apply(self, image: Image) -> Image:
        return ImageOps.equalize(image)


IMAGE_TOOLS: tuple[type[ImageTool], ...] = tuple(ImageTool.__subclasses__())
