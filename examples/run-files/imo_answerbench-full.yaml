# IMO-AnswerBench. Running this file again resumes the run.
# The model, its URL and its key come from OPENAI_MODEL_NAME, OPENAI_BASE_URL and OPENAI_API_KEY.
run_id: imo_answerbench-full
agent:
  name: direct_llm
  config:
    temperature: 0.7
    max_tokens: 32768
benchmark:
  name: imo_answerbench
scorer:
  name: imo_verify
num_samples: 8
max_concurrent: 64
