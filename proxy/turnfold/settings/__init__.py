"""The YAML file as pydantic models, and the policy that they give each model."""
