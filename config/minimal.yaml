# One provider, with each caller's own key. Budgets come from the models' windows.
#   turnfold serve --config config/minimal.yaml

upstreams:
  default:
    url: https://api.openai.com/v1
