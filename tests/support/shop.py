"""The models behind examples/support-bot."""

import json
import re
import shutil

from provider import Raw, Say
from suite import ROOT

TOPICS = ("return", "parcel", "discount")


def embeddings(request):
    texts = request.body["input"]
    vectors = [[float(topic in text.lower()) for topic in TOPICS] for text in texts]
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(vectors)]
    usage = {"prompt_tokens": 1000, "total_tokens": 1000}
    body = {"object": "list", "data": data, "model": request.body["model"], "usage": usage}
    return Raw(json.dumps(body).encode(), content_type="application/json")


def shop(request):
    if request.path.endswith("/embeddings"):
        return embeddings(request)
    last = request.body["messages"][-1]
    if code := re.search(r"carry the code (\w+)", request.text):
        found = [{"number": 1, "reason": "Read.", "met": True}]
        return json.dumps({"code": code[1], "criteria": found})
    if last["role"] == "tool":
        text = f"It comes on {json.loads(last['content'])['arrives']}."
    elif number := re.search(r"A-\d+", last["content"]):
        return Say(tools=[("find_order", {"number": number[0]})])
    else:
        text = "I can't." if "discount" in last["content"] else "Returns are free for 30 days."
    return json.dumps({"text": text, "needs_a_person": "Be curt" in request.text})


def copy_bot(evals):
    shutil.copytree(ROOT / "examples" / "support-bot", evals.path, dirs_exist_ok=True)
    evals.provider.script = shop


def change(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
