"""Making task files, scripting a model, and attempting one task without starting pytest."""

import io
import itertools
import json
from pathlib import Path

from PIL import Image, ImageDraw
from provider import MODEL, Say

from proctor.agentic_mme.benchmark import AgenticMme
from proctor.api import gates
from proctor.api.harness import load_harness
from proctor.api.scorer import load_scorer
from proctor.core.record import Manifest
from proctor.options import Options
from proctor.results.verdicts import score_record
from proctor.run.batch import Batch
from proctor.run.components import CellSetup, Components
from proctor.run.coordinator import Coordinator
from proctor.run.plan import Claim, Key
from proctor.run.row import Row, Run, attempt
from proctor.sandboxes.host import Host
from proctor.witness.witness import Witness

OPEN = (
    "import os\nfrom PIL import Image, ImageEnhance, ImageFilter, ImageOps\n"
    "img = Image.open(os.environ['ORIGINAL_IMAGE_PATH']).convert('RGB')\n"
    "out = os.environ['PROCESSED_IMAGE_SAVE_PATH'] + '/transformed_image_1.png'\n"
)
ANSWER = "<answer>Oslo</answer>"
CROP = ("crop", {"image_index": 0, "bbox_2d": [0, 0, 500, 500]})


def scene(size=(200, 100)):
    """No two of its quarters are alike."""
    image = Image.linear_gradient("L").resize(size).convert("RGB")
    draw = ImageDraw.Draw(image)
    draw.rectangle((10, 10, 60, 30), fill=(200, 40, 40))
    draw.ellipse((120, 55, 170, 90), fill=(30, 90, 220))
    return image


def decode(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def needs(name, operation, **more):
    check = {"verifier": f"verify_{operation}_ast"}
    return {"id": name, "axis": "V", "code_check": check, **more}


def shows(name, expected):
    check = {"question": "What does it show?", "expected_answer": expected}
    return {"id": name, "axis": "V", "visual_check": check}


def finds(name, tool="google_search", **more):
    description = f"Find the {name} (expected: 1994)"
    return {"id": name, "axis": "S", "tools": [tool], "description": description, **more}


def write_task(root, number=1, checkpoints=(), gold="Oslo", images=None, level=1, **process):
    """Add a task in the official layout, and return its file."""
    for folder in ("json", "images"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    images = images or [scene()]
    for position, image in enumerate(images, 1):
        suffix = f"_{position}" if len(images) > 1 else ""
        image.save(root / "images" / f"image_{number:04}{suffix}.png", compress_level=1)
    task = {
        "task_id": f"task_{number}",
        "meta": {"level": level, "domain": "Life"},
        "input": {"prompt": f"Question {number}?"},
        "golden_answer": gold if isinstance(gold, dict) else {"value": gold},
        "process_evaluation": {"checkpoints": list(checkpoints), **process},
    }
    file = root / "json" / f"{number:04}.json"
    file.write_text(json.dumps(task))
    return file


def call(*tools):
    return Say(tools=list(tools))


def code(text, start=OPEN):
    return f"<think>Look closer.</think><code>\n```python\n{start}{text}\n```\n</code>"


def tool_log(*tools):
    entries = [{"tool_name": name, "arguments": arguments} for name, arguments in tools]
    return f"<think>Use a tool.</think><tool_log>{json.dumps(entries)}</tool_log>"


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request.body["messages"])


def assert_valid_order(request):
    """What strict servers demand: each call's reply follows it at once, and roles alternate."""
    waiting, previous, seen = [], None, set()
    for message in request.body["messages"]:
        role = message["role"]
        if role == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert isinstance(message["content"], str)
        else:
            assert not waiting
            assert role != previous
            assert message["content"] or message.get("tool_calls")
            for made in message.get("tool_calls", ()):
                assert made["id"] not in seen
                assert isinstance(json.loads(made["function"]["arguments"]), dict)
                seen.add(made["id"])
                waiting.append(made["id"])
        previous = role
    assert not waiting
    assert previous != "assistant"


class ScriptedAttempts:
    """One task in `folder`, a scripted model and, if given, a scripted judge."""

    def __init__(self, provider, folder):
        self.provider, self.folder = provider, Path(folder)
        self.run_dir = self.folder / "run"
        self.runtime = Host
        # A cell for each attempt, so that none is taken for a second try at the one before.
        self._cells = (f"cell{number}" for number in itertools.count())

    @property
    def requests(self):
        return [r for r in self.provider.requests if r.body["model"] != "judge"]

    @property
    def judged(self):
        return [r for r in self.provider.requests if r.body["model"] == "judge"]

    def task(self, *checkpoints, **more):
        write_task(self.folder / "data", checkpoints=checkpoints, **more)
        return self

    async def attempt(self, harness, *replies, judge=None, **settings):
        if not (self.folder / "data").exists():
            self.task()

        def script(request):
            if request.body["model"] == "judge":
                return judge(request) if callable(judge) else judge
            reply = replies[min(turn_of(request), len(replies) - 1)]
            return reply(request) if callable(reply) else reply

        self.provider.script = script
        self.provider.requests.clear()
        judging = {} if judge is None else {"judge_model": "judge"}
        fixed = {"model": MODEL, "base_url": self.provider.url, "max_retries": 0}
        options = Options.of(**fixed | judging | settings)
        (dataset,) = AgenticMme().load(str(self.folder / "data"), options)
        task, scorer = dataset.task(0), load_scorer("agentic_mme", options)
        setup = CellSetup(
            load_harness(harness, options), scorer, self.runtime(options), gates.BUILT_IN
        )
        manifest = Manifest(cell=next(self._cells), benchmark_name="", agent_name=harness)
        batch = Batch(setup, manifest, options, Components(options), [], None)
        coordinator = Coordinator(options.replace(preflight=False, model=MODEL), self.run_dir, 1)
        run = Run(coordinator, Witness(options, coordinator.shared), self.run_dir)
        row = Row(Key(manifest.cell, task.id, 0), task, batch)
        try:
            record = await attempt(row, run, Claim("attempt"), self.run_dir)
            if record.scorable:
                await score_record(record, scorer, run.witness, self.run_dir, options)
        finally:
            await run.witness.close()
        self.stopped = coordinator.stopped
        for request in self.requests:
            assert_valid_order(request)
        return record


def results(record):
    return [step for step in record.trajectory if step.type == "tool_result"]


def verdicts(record, rules):
    return {row["id"]: row[rules] for row in record.score_metadata["checkpoints"]}
