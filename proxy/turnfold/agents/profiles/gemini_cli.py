"""Gemini CLI, as of its source and runs at 0.72.0, and its fork Qwen Code."""

from turnfold.agents.profiles.base import ArgumentNames, Dispatcher, Profile, Wordings

_UNTRUSTED = r'<untrusted_context(?: source="[\w-]{1,100}")?>'
_MASKED = "<tool_output_masked>"
_MASK_END = r"\n\nOutput too large\. Full output available at: .*\n</tool_output_masked>"
_OWN_COMMAND = "I ran the following shell command:\n```sh\n"
_FILES = "--- Content from referenced files ---"
_TRAILER_LINE = r"(?:Error: \(none\)|Exit Code: |Signal: |Background PIDs: |Process Group PGID: )"

PROFILE = Profile(
    name="Gemini CLI",
    signature_calls={"run_shell_command": "command", "replace": "instruction", "list_directory": "dir_path"},
    shortens_results_after="<session_context>\nThis is the Gemini CLI.",
    tools={
        "read": "read_many_files",
        "search": "grep_search search_file_content",
        "run": "run_shell_command",
        "edit": "replace",
        "plan": "write_todos",
        "agent": "invoke_agent delegate_to_agent codebase_investigator",
        "skill": "activate_skill",
    },
    finishing_tools="complete_task",
    dispatchers={"tool_call": Dispatcher(("name",), "arguments")},
    arguments=ArgumentNames(path=("absolute_path",), folder=("directory", "dir_path"), cosmetic=("wait_for_previous",)),
    everywhere=Wordings(
        header=r"\nIMPORTANT: The file content has been truncated\.\n.*\n.*\n\n--- FILE CONTENT \(truncated\) ---\n"
        r"|Subagent '[^'\n]{1,100}' finished\.\nTermination Reason: GOAL\nResult:\n",
        error=rf'(?:\{{"error": ?")?\[Operation Cancelled\]|{_MASKED}\n\{{\n  "error": '
        r"|Command was (?:cancelled by user before|automatically cancelled because)",
        rejection=r"Plan rejected\. (?=User feedback:|No feedback provided)",
        no_answer="User dismissed ask_user dialog",
        cleared=_MASKED,
        output_announcement=r"Tool execution succeeded\.\Z",  # in earlier versions
        truncation="tool output collapsed from previous turn",
        appended_rules=r"\n\n--- Newly Discovered Project Context ---\n",
        appended_rules_source="--- Context from: ",
        appended_rules_end="--- End Project Context ---",
        reminder_tag="session_context|hook_context",
        quotation=f"{_OWN_COMMAND}(?s:.*)",
        attachments=_FILES,
        attachments_end="--- End of content ---",
        request_tag="user_input",
        notice=r"System: Potential loop detected\.|\[System: You (?:previously|successfully executed)"
        rf"|User has manually exited Plan Mode\.|{_OWN_COMMAND}|{_FILES}"
        r"|User (?:steering update|hints):\s*+\Z|Internal instruction: Re-evaluate the active plan",
        report="Background execution update:\n<background_output>",
        reminder="Here is (?:a summary of changes in )?the user's editor context",
        # Whether the work goes in circles, and who speaks next.
        side_request=r"Please analyze the conversation history to determine|Analyze \*only\* the content and structure",
        task_tracker_tool="tracker_(?:create|update)_task",
        rule_file=r"(?:GEMINI|QWEN)(?:\.\w{1,20})?\.md",
    ),
    if_recognized=Wordings(
        result_prefix=rf"Command: (?s:.{{1,20000}}?)\nDirectory: .*\n(?=Output: )|(?:{_MASKED}\n)?{_UNTRUSTED}",
        header=r"Output: (?:\(empty\))?",
        trailer=rf"(?:(?:\n{_TRAILER_LINE}.*){{1,5}}(?:\n</untrusted_context>)?|</untrusted_context>)(?:{_MASK_END})?",
        handle=r"Background PIDs: \d",
    ),
)
