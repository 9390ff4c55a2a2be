"""Reading folders of Harbor tasks. tests/real runs them."""

import pytest
from checked_kit import write_task

from proctor.benchmarks.terminal_bench import TerminalBench
from proctor.core.errors import DataError
from proctor.options import Options


def load(folder, **options):
    (dataset,) = TerminalBench().load(str(folder), Options.of(**options))
    return dataset, {name: dataset.task(row) for row, name in dataset.ids.items()}


@pytest.mark.parametrize(
    ("toml", "files", "named"),
    [
        ('[[steps]]\nname = "one"', {"instruction.md": None}, "steps"),
        ("", {"environment/docker-compose.yaml": ""}, "docker-compose"),
        ('artifacts = [{source = "/a", service = "db"}]', {}, "several containers"),
        ("[environment]\ngpus = 1", {}, "GPU"),
        ('[verifier.environment]\ntpu = {type = "v4"}', {}, "TPU"),
        ('[[environment.mcp_servers]]\nname = "x"', {}, "mcp_servers"),
        ('[environment]\nskills_dir = "/skills"', {}, "skills_dir"),
        ('[environment]\nos = "Windows"', {}, "Windows"),
        ('[agent]\nnetwork_mode = "allowlist"', {}, "allowlist"),
        ('[agent]\nnetwork_mode = "no-network"', {}, "one of its phases"),
        ("[environment", {}, "task.toml cannot be read"),
        ('[agent]\ntimeout_sec = "long"', {}, "agent.timeout_sec"),
        ("[verifier]\ntimeout_sec = -1", {}, "verifier.timeout_sec"),
        ('[environment]\nmemory = "lots"', {}, "expected a size"),
        ('[environment]\nworkdir = "app"', {}, "absolute path"),
        ("", {"task.toml": None}, "task.toml"),
        ("", {"instruction.md": None}, "instruction.md"),
        ("", {"instruction.md": "# canary\n"}, "instruction.md is empty"),
        ("", {"tests/test.sh": None}, "tests/test.sh"),
        ("", {"environment/Dockerfile": None}, "docker_image"),
    ],
)
def test_what_cannot_run_is_refused_by_name_and_spares_the_other_tasks(
    tmp_path, toml, files, named
):
    write_task(tmp_path, "bad", toml, files)
    write_task(tmp_path, "good")
    dataset, tasks = load(tmp_path, sandbox_network=True)

    assert named in " ".join(tasks["bad"].environment.unsupported)
    assert not tasks["good"].environment.unsupported
    assert "1 of 2 tasks (bad: " in dataset.info.warnings[0]


def test_a_link_cannot_hand_over_a_file_of_this_machine(tmp_path):
    (tmp_path / "private").write_text("secret")
    folder = write_task(tmp_path, "task", files={"instruction.md": None})
    (folder / "instruction.md").symlink_to(tmp_path / "private")
    task = load(folder)[1]["task"]
    assert "leads out of its folder" in task.environment.unsupported[0]
    assert "secret" not in task.prompt


def test_files_as_windows_saves_them_read_like_clean_ones(tmp_path):
    toml = '[environment]\nmemory = "2G"\ncpus = 0.5\n[agent]\ntimeout_sec = 90\n'
    text = "<!-- harbor-canary GUID 1 -->\n# CANARY too\n\n# Title\nKeep the café's canary.\n"
    write_task(tmp_path / "clean", "t", toml, {"instruction.md": text})
    saved = {"task.toml": toml, "instruction.md": text}
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in saved.items()}
    write_task(tmp_path / "windows", "t", files=saved)

    (clean, tasks), (windows, _) = load(tmp_path / "clean"), load(tmp_path / "windows")
    assert clean.info.fingerprint == windows.info.fingerprint
    assert tasks["t"].prompt == "# Title\nKeep the café's canary.\n"
    own = tasks["t"].environment
    assert (own.memory, own.cpus, own.timeout) == (2 * 2**30, 0.5, 90)


@pytest.mark.parametrize("path", ["tests/data/x", "environment/x", "solution/x", "instruction.md"])
def test_a_change_to_any_file_changes_the_fingerprint(tmp_path, path):
    write_task(tmp_path, "task", files={path: "one"})
    before = load(tmp_path)[0].info.fingerprint
    write_task(tmp_path, "task", files={path: "two"})
    assert load(tmp_path)[0].info.fingerprint != before


def test_the_need_for_a_network_and_unknown_keys_are_said_at_once(tmp_path):
    write_task(tmp_path, "declares", "[environment]\nallow_internet = true")
    write_task(tmp_path, "downloads", files={"tests/test.sh": "apt-get install -y curl"})
    write_task(tmp_path, "offline", "[environment]\nallow_internet = false\ncpu = 1")
    dataset, tasks = load(tmp_path)

    unknown, network = dataset.info.warnings
    assert "environment.cpu" in unknown
    assert "2 of 3 tasks (declares, downloads) ask for the network" in network
    assert tasks["offline"].environment.network is False
    assert load(tmp_path, sandbox_network=True)[0].info.warnings == [unknown]


def test_tasks_are_found_in_nested_folders_and_filtered_by_their_labels(tmp_path):
    write_task(tmp_path / "a" / "b", "same", '[metadata]\ndifficulty = "Hard"')
    write_task(tmp_path / "c", "same", '[metadata]\ncategory = "games"')
    write_task(tmp_path / ".git", "hidden")
    assert list(load(tmp_path)[1]) == ["same", "same-2"]
    assert list(load(tmp_path, data_category="hard")[1]) == ["same"]
    with pytest.raises(DataError, match="games, hard"):
        load(tmp_path, data_category="easy")
    with pytest.raises(DataError, match="no folder of tasks"):
        load(tmp_path / "absent")
