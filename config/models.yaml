# Three providers behind one port. The request's `model` chooses the upstream and the policy.
#   turnfold serve --config config/models.yaml

listen:
  host: 127.0.0.1
  port: 8787

upstreams:
  default:
    url: https://api.openai.com/v1
  anthropic:
    url: https://api.anthropic.com
  local:
    url: http://127.0.0.1:8080/v1
    read_timeout: 1800      # a local server can be silent for long while it reads a prompt

defaults:
  strategy: auto
  compact_to: 0.55          # a fold aims for this share of the room; lower is cheaper, and keeps less
  tools:
    read: [fetch_document]  # your own tools, beside those that turnfold knows
    exempt: ["memory_*"]    # results that are never rewritten

# An exact name wins; otherwise the first glob that matches. What a model leaves out comes from `defaults`.
models:
  gpt-4o*:
    budget: 64k
  gpt-4o-mini:
    budget: 16k
    strategy: trim
    options:
      keep_recent_turns: 5
  claude-*:
    upstream: anthropic
    budget: 120k
  qwen*:
    upstream: local
    context_window: 32768   # only needed where the server does not report it
    tokens_ratio: 0.8       # the share of the window that the input may take
