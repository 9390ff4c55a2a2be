"""Names the image beside it for `proctor images build`."""

from pathlib import Path

from proctor.harnesses.command import CommandAgent

agent = CommandAgent(
    name="fetchers",
    image="localhost/proctor-fetchers:1",
    recipe=Path(__file__).parent,
    command=["true"],
)
