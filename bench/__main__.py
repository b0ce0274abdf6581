"""`python -m bench`"""

from bench.in_flight import dashboard, dialects, fold, pause, scaling, strategies
from bench.rig import command
from bench.standing import commands, counting, startup, store

PARTS = [strategies, dialects, fold, scaling, pause, dashboard, counting, store, commands, startup]

command("Time turnfold on generated inputs.", PARTS)()
