"""One request, from bytes in to bytes out.

`exchange` is the way of a request through the proxy. It reads the body, gets a budget (`budgets`),
finds the fold (`folds`), which `compactor` makes, and learns from the reply (`calibration`).
"""
