"""The types in which a profile describes an agent."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

ToolKind = Literal["read", "search", "run", "edit", "write", "plan", "skill", "ask", "agent", "other"]


class ArgumentNames(Struct, frozen=True):
    """The names of tools' arguments, by what they hold."""

    path: tuple[str, ...] = ()
    path_list: tuple[str, ...] = ()
    folder: tuple[str, ...] = ()
    """Where a command runs."""
    command: tuple[str, ...] = ()
    command_list: tuple[str, ...] = ()
    """Several commands, where a list under `command` is the words of one."""
    script: tuple[str, ...] = ()
    """Code around the commands, which says nothing more than they do."""
    is_input: tuple[str, ...] = ()
    """A flag that the command is typed into a running program."""
    query: tuple[str, ...] = ()
    cosmetic: tuple[str, ...] = ()
    """These do not change what a call returns."""
    old_text: tuple[str, ...] = ()
    """Beside a path, one of these marks even an unknown tool as an edit."""
    vague_old_text: tuple[str, ...] = ()
    """These hold the old text only in a known editing tool."""
    new_text: tuple[str, ...] = ()
    edit_list: tuple[str, ...] = ()
    in_background: tuple[str, ...] = ()
    """A flag that the call only starts the work."""
    write_mode: tuple[str, ...] = ()
    """Holds `append` if a write keeps the file's text."""
    plan_item: tuple[str, ...] = ()
    """The text of one item in a plan that is written whole."""
    plan_merge: tuple[str, ...] = ()
    """A flag that the items only update those with the same id."""
    checklist: tuple[str, ...] = ()
    """A plan that may come with a call of any tool."""
    question: tuple[str, ...] = ()
    answer: tuple[str, ...] = ()
    """What the assistant tells the person through a tool that finishes or asks."""
    task_title: tuple[str, ...] = ()
    task_id: tuple[str, ...] = ()
    """With `task_title`, for a plan that is built up one task at a time."""


class ResultFields(Struct, frozen=True):
    """The names of the fields of a result that a client wraps in JSON, by what they hold."""

    output: tuple[str, ...] = ()
    """What a command printed."""
    text: tuple[str, ...] = ()
    """What any tool returned. Such names are as common in JSON that a command printed."""
    subject: tuple[str, ...] = ()
    """The file or command that one item of a list is about."""
    success: tuple[str, ...] = ()
    exit_code: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()


class Wordings(Struct, frozen=True):
    """What a client writes into results and user turns. Each field is a regular expression without groups."""

    # At the start of a result.
    result_prefix: str = ""
    """A label before any result."""
    header: str = ""
    """All the lines that the client puts between that label and the output."""
    error: str = ""
    """The client's own words for a tool that could not do what it was asked. No file or log begins like this."""
    rejection: str = ""
    """The person turned the call down."""
    feedback_mark: str = ""
    """Follows a rejection, if the person gave a reason."""
    feedback: str = ""
    """Any other start of a result that holds the person's words."""
    no_answer: str = ""
    """A question or a final answer got no reply."""
    unchanged_note: str = ""
    """The result only points at an earlier one."""
    cleared: str = ""
    """The client has removed the result."""
    output_announcement: str = ""
    """The output itself follows as user text."""
    skill_announcement: str = ""
    """The skill itself follows as user text."""
    launch: str = ""
    """A sub-agent was started, and reports later."""

    # Inside a result.
    trailer: str = ""
    """All the lines that the client puts after the output. It starts a line, or with a line break, `<` or `[`."""
    false_trailer: str = ""
    """Another client's trailer, which under this one can only have been printed."""
    handle: str = ""
    """A line of a header or a trailer that names something which is still there."""
    approved_plan: str = ""
    """The line after which a planning tool repeats the plan that the person accepted."""
    truncation: str = ""
    """In lower case: part of the file is not shown."""
    line_number: str = ""
    list_like_line_number: str = ""
    """Counts only if every line has one."""
    hit_prefix: str = ""
    """Before a line of a file, in a search's output or a diff."""
    appended_rules: str = ""
    """The end of a file's text, where the client may add a reminder with rules."""
    appended_rules_source: str = ""
    """The start of that reminder, up to the path of the rule file."""
    appended_rules_end: str = ""
    appended_message: str = ""
    """The start of a line from which on the rest is the person's."""

    # In a user turn.
    output_mark: str = ""
    """The start of a turn that holds a tool's output."""
    output_tag: str = ""
    """Marks output anywhere in a turn, once the client is known to mark it."""
    notice_after_output: str = ""
    """The start of a text that the client sends beside output."""
    reminder_tag: str = ""
    """The name of an element that the client adds."""
    status_element: str = ""
    """The name of one that shows how things stand, and so replaces the one before it."""
    event_element: str = ""
    """The name of one that tells of something that happened."""
    output_element: str = ""
    """The name of one that holds what a command printed."""
    report_element: str = ""
    """The name of one that holds the outcome of work in the background."""
    report: str = ""
    """The start of a text that is such an outcome."""
    command: str = ""
    """The start of a command that the person gave to the client."""
    quotation: str = ""
    """The whole of a block at the start of a text, in which the client passes on what the person did not write."""
    attachments: str = ""
    """A text after which the turn's further texts are files that the person has named."""
    attachments_end: str = ""
    request_tag: str = ""
    """The name of the element that holds what the person typed. Those beside it are the client's."""
    notice: str = ""
    """The start of a text that is all the client's."""
    reminder: str = ""
    """The start of such a text that comes again and again, so that the newest is enough."""
    side_request: str = ""
    """The start of a client's one-off question about the history, on which no later request builds."""
    interruption: str = ""
    """The client's note that the person has stopped the work, so that what follows is theirs."""
    rules: str = ""
    """The start of a text with standing instructions that the client has loaded."""
    relayed_message: str = ""
    """The start of a reminder that passes on what the person typed."""
    relayed_message_end: str = ""

    # Names.
    task_tracker_tool: str = ""
    """A tool that makes or changes one task of the plan, and answers with its id."""
    task_table_tool: str = ""
    """A tool that keeps the plan in the SQL table `todos`."""
    rule_file: str = ""
    """A file with standing instructions."""


class WrittenAction(Struct, frozen=True):
    """A call that the model wrote as text."""

    start: int
    """Where it begins in the turn's text."""
    mark: str
    """What a prompt that teaches this form has to contain."""
    tool: str
    arguments: dict[str, Any]
    is_plain: bool = True
    """It is what a client expects, and unlikely in an answer to a person."""


class Dispatcher(Struct, frozen=True):
    """A tool that calls another tool."""

    name_arguments: tuple[str, ...]
    inner_arguments: str


class Profile(Struct, frozen=True, eq=False, kw_only=True):
    """All that turnfold knows of one agent. Only `if_recognized` depends on which agent is at work."""

    name: str

    signature_calls: dict[str, str] = {}
    """Calls that give the agent away: a tool's exact name, and one of its arguments or "" for any."""
    signature_text: str = ""
    """A regular expression for its actions, if it writes them as text."""
    shortens_results_after: str = ""
    """The start of its first turn, if it shortens old results in place as it goes."""

    tools: dict[ToolKind, str] = {}
    """Names, with blanks between them. Letter case, underscores and an MCP server's prefix make no difference."""
    generic_tools: dict[str, str] = {}
    """Those of `tools` whose name anyone might use, each with the arguments of which a call has to have one."""
    finishing_tools: str = ""
    """The names of the tools with which the agent declares a request done."""
    editor_commands: dict[str, ToolKind] = {}
    """The commands with which an editing tool does something else than edit."""
    dispatchers: dict[str, Dispatcher] = {}
    arguments: ArgumentNames = ArgumentNames()
    result_fields: ResultFields = ResultFields()

    everywhere: Wordings = Wordings()
    """Wordings that cannot be mistaken, and so apply to every history."""
    if_recognized: Wordings = Wordings()
    """Wordings that could misread another agent's output. They apply from the first signature on."""

    read_action: Callable[[str], WrittenAction | None] | None = None
    """Finds an action in a turn's text, in a form that is the agent's own."""
    read_free_form: Callable[[str], dict[str, Any] | None] | None = None
    """Gives the arguments of a call whose input is not JSON."""
