"""Claude Code."""

from turnfold.agents.profiles.base import ArgumentNames, Profile, Wordings
from turnfold.agents.profiles.common import SYSTEM_REMINDER

PROFILE = Profile(
    name="Claude Code",
    signature_calls={"Read": "file_path", "Edit": "file_path", "Write": "file_path", "Bash": "command", "Skill": ""},
    tools={
        "edit": "MultiEdit NotebookEdit",
        "plan": "ExitPlanMode TaskCreate TaskUpdate",
        "ask": "AskUserQuestion",
        "agent": "Agent Task",
    },
    generic_tools={"Agent": "prompt", "Task": "prompt"},
    arguments=ArgumentNames(path=("notebook_path",), task_title=("subject",), task_id=("taskId",)),
    everywhere=Wordings(
        header="<tool_use_error>",
        trailer=r"</tool_use_error>|Shell cwd was reset to .*|<usage>[^<]*+</usage>",
        launch="Async agent launched",
        approved_plan=r"## Approved Plan\b.{0,40}:",
        error="<tool_use_error>|String to replace not found",
        rejection="The user doesn't want",
        feedback_mark="the user said:",
        reminder_tag="ide_opened_file|ide_diagnostics",
        event_element="local-command-caveat|ide_selection|bash-input",
        output_element="(?:local-command|bash)-std(?:out|err)",
        report_element="task-notification|teammate-message",
        command="<command-(?:name|message)>",
        notice="Stop hook feedback:|(?:Read the output file to retrieve the result|Full transcript available at): ",
        # Its own compaction, a suggestion for the next prompt, and `/btw`.
        side_request="CRITICAL: Respond with TEXT ONLY|Your task is to create a detailed summary of the conversation"
        rf"|\[SUGGESTION MODE:|{SYSTEM_REMINDER}\s*+This is a side question",
        interruption=r"\[Request interrupted by user[^\]\n]{0,40}\]",
        rules="Base directory for this skill: ",
        relayed_message=rf"{SYSTEM_REMINDER}\s*+The user sent (?:the following|a new) message",
        rule_file=r"CLAUDE(?:\.\w{1,20})?\.md",
    ),
    if_recognized=Wordings(skill_announcement="Launching skill", false_trailer=r"\nExit code|\(?Command exited with"),
)
