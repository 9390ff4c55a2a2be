"""An attempt as the official runners would have logged it: its tool events and its answer."""

import re

from proctor import Json
from proctor.agentic_mme.static_operations import static_operations
from proctor.agentic_mme.toollog import BAD_LOG, RETRIEVAL, UNKNOWN, LoggedCall, ToolLog

CODE_TOOL = "python_image_processing"
EXECUTION = "run_visual_processing_code"
_ANSWER = re.compile(r"<answer>(.*?)(?:</answer>|\Z)", re.IGNORECASE | re.DOTALL)


def official_events(log: ToolLog) -> list[Json]:
    """In general mode, retrieval comes first, then operations, then executions: not by time."""

    def logged_anyway(call: LoggedCall) -> bool:
        """The API runners take any name but an image tool's for a retrieval, and log its error."""
        unknown = call.tool == UNKNOWN and call.asked != BAD_LOG and not log.tagged
        return unknown or call.tool in RETRIEVAL

    if log.mode == "atomic":
        kept = [call for call in log.calls if call.ok or logged_anyway(call)]
        events = [_tool_event(call) for call in kept]
    else:
        blocks = [call for call in log.calls if call.is_code]
        events = [_tool_event(call) for call in log.calls if logged_anyway(call)]
        saved = {image.name: {"output_path": image.exported_path} for image in log.images}
        events += [
            _event(call, found["op"], CODE_TOOL, found, dict(saved.get(found["save"], {})))
            for call in blocks
            for found in static_operations(call.arguments["code"])
        ]
        events += [
            _event(call, EXECUTION, EXECUTION, call.arguments, _execution(call)) for call in blocks
        ]
    return [{"index": index, **event} for index, event in enumerate(events)]


def official_call_count(log: ToolLog, events: list[Json]) -> int:
    """`effective_tool_calls`, in whichever of its three meanings applies."""
    left_out = CODE_TOOL if log.tagged else EXECUTION
    return sum(event["raw_tool_name"] != left_out for event in events)


def _event(call: LoggedCall, name: str, raw_name: str, arguments: Json, output: Json) -> Json:
    return {
        "tool_name": name,
        "raw_tool_name": raw_name,
        "arguments": arguments,
        "output": output,
        "turn": call.turn,
        "timestamp": call.time,
        "call_id": call.id,
    }


def _tool_event(call: LoggedCall) -> Json:
    output: Json
    if not call.ok:
        output = {"ok": False, "error": call.result}
    elif call.tool in RETRIEVAL:
        output = {"ok": True, "context": call.result}
    else:
        image = call.images[0]
        output = {"ok": True, "new_image_index": image.index, "output_path": image.exported_path}
    return _event(call, call.asked.lower(), call.asked, call.arguments, output)


def _execution(call: LoggedCall) -> Json:
    return {"ok": call.ok, "new_images": [image.exported_path for image in call.images]}


def first_answer(text: str) -> str | None:
    """What lies between the first opening tag and the next closing one, if there is a tag."""
    found = _ANSWER.search(text)
    return found[1].strip() if found else None
