# Each replica counts its own requests, so each is a target. A query adds them up:
#   sum without (instance) (rate(turnfold_folds_total[5m]))

scrape_configs:
  - job_name: turnfold
    scrape_interval: 15s
    authorization:
      credentials_file: /run/secrets/admin_token
    static_configs:
      - targets: [turnfold-1:8787, turnfold-2:8787]
