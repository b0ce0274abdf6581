# The settings of every replica. Replicas with different settings fold differently.

listen:
  host: 0.0.0.0

upstreams:
  default:
    url: ${UPSTREAM_URL}                  # each caller's own key is passed on

state:
  redis_url: ${REDIS_URL}                 # the replicas share folds, summaries and learned limits

access:
  admin_token: ${TURNFOLD_ADMIN_TOKEN}    # opens /metrics and /turnfold/ on each replica
