"""What each key of AlphaDiana's configs is in Proctor: an option, or why it has none."""

TOP = {
    "run_id": "run-id",
    "max_concurrent": "concurrency",
    "num_samples": "num-samples",
    "output_dir": "output-dir",
    "redo_all": "redo-all",
}
AGENT = {
    "model_name": "model",
    "OPENAI_MODEL_NAME": "model",
    "model": "model",
    "provider_api_base": "base-url",
    "OPENAI_BASE_URL": "base-url",
    "api_base": "base-url",
    "provider_api_key": "$OPENAI_API_KEY",
    "OPENAI_API_KEY": "$OPENAI_API_KEY",
    "api_key": "$OPENAI_API_KEY",
    "max_completion_tokens": "max-tokens",
    "max_tokens": "max-tokens",
    "provider_max_tokens": "max-tokens",
    "capture_logprobs": "logprobs",
    "streaming": "stream",
    "timeout": "task-timeout",
    "stream_total_timeout": "task-timeout",
    "request_timeout": "task-timeout",
    "stream_idle_timeout": "idle-timeout",
    "provider_timeout_secs": "idle-timeout",
    "controller_mode": "runtime",
    "runtime_backend": "runtime",
    "agent": "opencode-agent",
    "agent_md_path": "opencode-agent-file",
    "max_attempts": "openclaw-tries",
    "max_tool_iterations": "max-requests",
    "rock_memory": "sandbox-memory",
    "rock_cpus": "sandbox-cpus",
    "admin_base_url": "rock-url",
}
"""Where two keys mean one option, the earlier decides."""
BENCHMARK = {
    "split": "data-split",
    "dataset_indices": "dataset-index",
    "category": "data-category",
    "seed": "option-seed",
}
GPQA_COPY = "fingertap/GPQA-Diamond"
"""What AlphaDiana's `gpqa_diamond` reads unless it is given a dataset."""
SCORER = {
    "judge_model": "judge-model",
    "model": "judge-model",
    "api_base": "judge-base-url",
    "api_key": "$JUDGE_API_KEY",
    "extra_body": "judge-extra-body",
}
SANDBOX = {
    "memory": "sandbox-memory",
    "cpus": "sandbox-cpus",
    "admin_base_url": "rock-url",
}
COLUMNS = {"problem_field": "question", "answer_field": "answer", "category_field": "category"}
ZEROCLAW = {
    "max_actions_per_hour": "autonomy",
    "workspace_only": "autonomy",
}
"""The table of ZeroClaw's own config that takes each key."""

_REASONS = {
    "resuming a run redoes its errors, and --max-retries covers requests": (
        "task_retries sandbox_retries task_retry_on_recoverable_only"
    ),
    "any error makes the exit code non-zero": "strict_report",
    "each attempt always gets a fresh sandbox": "strict_isolation",
    "free-form notes are not recorded": "metadata",
    "the version that really runs is recorded": "version",
    "both forms of logprobs are always saved": "logprobs_format",
    "Proctor builds its own images, which --sandbox-image replaces": (
        "image controller_image podman_image rock_image opencode_bin"
    ),
    "a sandbox needs no network to reach the model": (
        "controller_network podman_network network_mode docker_host_ip proxy_base_url"
    ),
    "Proctor writes the agent's config, which --agent-config changes": (
        "openclaw_config_path rock_agent_config_path podman_gateway_config_path tool_call variant "
        "runtime_trace_mode"
    ),
    "Proctor starts OpenClaw itself": (
        "gateway_token gateway_startup_timeout gateway_warmup_enabled gateway_warmup_timeout "
        "gateway_warmup_initial_delay"
    ),
    "Proctor has its own limit on a sandbox's start": "rock_startup_timeout",
    "images are always sent": "include_attachments",
}
NO_COUNTERPART = {key: reason for reason, keys in _REASONS.items() for key in keys.split()}
