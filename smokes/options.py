"""What the readiness preflight asks."""

from proctor.options import flag, http_url, value

TITLE = "the readiness tests"

PREFLIGHT_THINKING = flag(
    "preflight-thinking",
    "in smokes/, do not ask the model to think first",
    default=True,
    affects="nothing",
)
REMOTE_IMAGE_URL = value(
    "remote-image-url",
    "URL",
    http_url,
    "",
    "in smokes/, an image that the model's server has to fetch and take in",
    recorded=False,
    affects="nothing",
)
