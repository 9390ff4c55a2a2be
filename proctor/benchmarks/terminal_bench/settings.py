"""A Harbor task's task.toml, as far as running the task depends on it."""

import tomllib
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Variables = dict[str, str]
User = str | int | None


class NetworkConfig(Struct, kw_only=True):
    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: list[str] = []


class HealthcheckConfig(Struct, kw_only=True):
    command: str
    interval_sec: NotNegative = 5.0
    timeout_sec: Positive = 30.0
    start_period_sec: NotNegative = 0.0
    retries: int = 3


class EnvironmentConfig(NetworkConfig, kw_only=True):
    docker_image: str = ""
    build_timeout_sec: Positive = 600.0
    workdir: str = ""
    env: Variables = {}
    healthcheck: HealthcheckConfig | None = None
    cpus: Positive | None = None
    memory_mb: Positive | None = None
    memory: str = ""
    """The older form, such as `2G`."""
    allow_internet: bool | None = None
    """The older form of `network_mode`."""
    os: str = "linux"
    gpus: int = 0
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str = ""
    # These need no action. A sandbox's disk is not limited.
    storage_mb: Any = None
    storage: Any = None
    gpu_types: Any = None


class AgentConfig(NetworkConfig, kw_only=True):
    timeout_sec: Positive | None = None
    user: User = None


class CollectConfig(Struct, kw_only=True):
    command: str
    service: str = "main"
    timeout_sec: Positive = 60.0
    user: User = None


class VerifierConfig(NetworkConfig, kw_only=True):
    timeout_sec: Positive = 600.0
    user: User = None
    env: Variables = {}
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentConfig | None = None
    collect: list[CollectConfig] = []


class ArtifactConfig(Struct, kw_only=True):
    source: str
    exclude: list[str] = []
    service: str = "main"


class SolutionConfig(Struct, kw_only=True):
    env: Variables = {}


class TaskConfig(Struct, kw_only=True):
    metadata: dict[str, Any] = {}
    environment: EnvironmentConfig = field(default_factory=EnvironmentConfig)
    agent: AgentConfig = field(default_factory=AgentConfig)
    verifier: VerifierConfig = field(default_factory=VerifierConfig)
    solution: SolutionConfig = field(default_factory=SolutionConfig)
    artifacts: list[str | ArtifactConfig] = []
    steps: list[Any] = []


_DESCRIPTIVE = ("version", "schema_version", "task", "source", "multi_step_reward_strategy")


def parse(text: str) -> tuple[TaskConfig, list[str]]:
    """The settings, and the keys that are not known. Raises ValueError."""
    given = tomllib.loads(text)
    try:
        settings = msgspec.convert(given, TaskConfig, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("$.", "")) from None
    unknown = [key for key in given if key not in (*TaskConfig.__struct_fields__, *_DESCRIPTIVE)]
    for table in ("environment", "agent", "verifier"):
        known = getattr(settings, table).__struct_fields__
        unknown += [f"{table}.{key}" for key in given.get(table, ()) if key not in known]
    return settings, unknown
