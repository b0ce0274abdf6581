"""The HTTP side. `app` has the routes, `intercept` the way of a compacted request, `relay` that of its reply."""
