import copy
import json

from hypothesis import given
from hypothesis import strategies as st

from tests.support.conversations import Conversation, assistant
from turnfold.dialects import DIALECTS
from turnfold.pipeline.offline import Offline
from turnfold.replay.conversations import conversations_in
from turnfold.settings.loading import load

OFFLINE = Offline(load())


def joined(requests, dialect="chat"):
    return conversations_in(OFFLINE.read(DIALECTS[dialect], json.dumps(request).encode()) for request in requests)


def turns_of(requests, dialect="chat"):
    return [conversation.turns for conversation in joined(requests, dialect)]


def test_successive_requests_are_one_conversation_held_once(dialect):
    [conversation] = joined(Conversation().reads(6, lines=2, say="Next.").requests(dialect), dialect)

    assert (conversation.turns, len(conversation.recordings)) == (6, 1)


@given(st.permutations([request for task in "ab" for request in Conversation(task).reads(5, lines=1).requests() * 2]))
def test_each_reply_counts_once_in_any_order(requests):
    assert turns_of(requests) == [5, 5]


def test_a_closing_reply_counts():
    assert turns_of([Conversation().reads(2).add(assistant("Done.")).request()]) == [3]


def test_a_client_that_rewrites_old_results_keeps_its_conversation():
    requests = copy.deepcopy(Conversation().reads(8, lines=2).requests())
    for request in requests[5:]:
        request["messages"][3] = {**request["messages"][3], "content": "[cleared]"}

    assert turns_of(requests) == [8]


def test_an_undo_adds_only_its_new_turns():
    assert turns_of([Conversation().reads(8).request(), Conversation().reads(6).run("ls", "a").request()]) == [9]


def test_separate_runs_that_open_alike_are_separate_conversations():
    runs = [Conversation().reads(1).run(command, "").reads(4).request() for command in ("ls", "pwd")]

    assert turns_of(runs) == [6, 6]
