"""`turnfold demo`: the real proxy, between a scripted agent and a provider with a small window."""
