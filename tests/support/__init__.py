"""What the tests share: conversations, a strict scripted provider, and a running proxy."""
