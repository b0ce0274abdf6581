"""`python -m bench`"""

from bench.in_flight import dashboard, fold, pause, scaling, strategies
from bench.rig import command
from bench.standing import commands, counting, startup, store

PARTS = [strategies, fold, scaling, pause, dashboard, counting, store, commands, startup]

command("Time turnfold on generated inputs.", PARTS)()
