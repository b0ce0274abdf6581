"""What turnfold tells of each request. No key and no message text, except in the opt-in capture."""
