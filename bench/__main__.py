"""`python -m bench`"""

from bench.bill import bill
from bench.harness import command
from bench.offline import commands, counting, library, startup, store
from bench.online import dashboard, dialects, fold, pause, recall, scaling, strategies, tools
from bench.peer import peer

PARTS = [
    strategies,
    dialects,
    fold,
    recall,
    tools,
    scaling,
    pause,
    dashboard,
    counting,
    store,
    library,
    commands,
    startup,
    bill,
]

command("Time turnfold on generated inputs.", PARTS, only_if_named=[peer])()
