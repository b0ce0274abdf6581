# One proxy for a team. It holds the provider's key, and callers present keys of the proxy's own.
#   export OPENAI_API_KEY=... TURNFOLD_CLIENT_KEYS=first-key,second-key TURNFOLD_ADMIN_TOKEN=...
#   turnfold serve --config config/team.yaml

listen:
  host: 0.0.0.0             # turnfold speaks plain HTTP, so put TLS in front of it

upstreams:
  default:
    url: https://api.openai.com/v1
    api_key: ${OPENAI_API_KEY}

access:
  client_keys: ${TURNFOLD_CLIENT_KEYS}
  admin_token: ${TURNFOLD_ADMIN_TOKEN}  # for /turnfold/ and /metrics

defaults:
  budget: 96k
  strategy: summarize
  options:
    model: gpt-4.1-mini     # a cheaper model writes the summaries

state:
  max_size: 256MiB
  max_age_days: 7
