"""Compiles the wordings of the profiles that apply to a history."""

import re
from functools import lru_cache

from msgspec.structs import astuple

from turnfold.agents.profiles import PROFILES
from turnfold.agents.profiles.base import Profile, Wordings

_NEVER = "(?!)"
_TO_A_LINE_OR_BRACKET = r"(?>\n|.[^\n<\[]*)*?"
"""Skips ahead. A search would try every wording at every character."""


class Patterns:
    """A set of wordings as compiled expressions. `Wordings` says what each one means."""

    def __init__(self, words: Wordings) -> None:
        prefix = rf"{words.result_prefix}?\s{{0,9}}"
        self.result_prefix = re.compile(rf"{words.result_prefix} ?\n?")
        self.header = re.compile(words.header)
        self.trailer = re.compile(rf"{_TO_A_LINE_OR_BRACKET}((?!{words.false_trailer}){words.trailer}\s*+\Z)")
        self.handle = re.compile(rf"^{words.handle}.*", re.MULTILINE)
        self.launch = re.compile(words.launch)
        self.approved_plan = re.compile(rf"^{words.approved_plan}\n", re.MULTILINE)
        self.only_prefix = re.compile(rf"{words.result_prefix}\s*")
        self.refusal = re.compile(f"{prefix}(?:{words.error}|{words.rejection})", re.IGNORECASE)
        self.rejection = re.compile(f"{prefix}{words.rejection}", re.IGNORECASE)
        self.feedback = re.compile(
            rf"(?:Error: |{words.result_prefix}\s*)?"
            rf"(?:{words.rejection}.{{0,400}}?{words.feedback_mark}|{words.feedback})",
            re.DOTALL,
        )
        self.unchanged_note = re.compile(rf"\s*{words.unchanged_note}", re.IGNORECASE)
        self.no_answer = re.compile(words.no_answer)
        self.cleared = re.compile(words.cleared, re.IGNORECASE)
        self.output_announcement = re.compile(words.output_announcement)
        self.skill_announcement = re.compile(words.skill_announcement)

        self.truncation = re.compile(words.truncation)
        # These start with the line break, which `re` finds far faster than `^`.
        self.line_number = re.compile(rf"\n{words.line_number}")
        self.list_like_line_number = re.compile(rf"\n{words.list_like_line_number}")
        self.hit_prefix = re.compile(rf"\n[ \t]*+{words.hit_prefix}")

        rules_source = rf"{words.appended_rules_source}(.{{1,300}}?)(?:]| ---)?\n"
        self.appended_rules = re.compile(f"{words.appended_rules}({rules_source})")
        self.appended_rules_end = re.compile(words.appended_rules_end)
        self.appended_reminder = re.compile(rf"\n(?!\s){words.reminder}")
        self.appended_message = re.compile(rf"\n({words.appended_message})")
        self.appended_relayed_message = re.compile(rf"\n({words.relayed_message})")

        self.output_mark = re.compile(rf"\s{{0,9}}{words.output_mark}", re.IGNORECASE)
        self.output_tag = re.compile(words.output_tag)
        self.notice_after_output = re.compile(words.notice_after_output)
        self.reminder_tag = re.compile(words.reminder_tag)
        self.status = re.compile(rf"\s*+<{words.status_element}>")
        event_tag = f"(?:{words.event_element}|{words.output_element}|{words.report_element})"
        self.reminder = re.compile(f"<({words.reminder_tag}|{event_tag})[ >]")
        self.event = re.compile(rf"\s*+(?:<{event_tag}[ >]|{words.interruption}|{words.notice}|{words.report})")
        self.holds_output = re.compile(f"{words.output_element}|{words.report_element}").fullmatch
        self.report = re.compile(rf"\s*+(?:<{words.report_element}[ >]|{words.report})")
        self.command = re.compile(rf"\s*+{words.command}")
        self.command_output = re.compile(rf"\s*+<{words.output_element}>")
        self.quotation = re.compile(rf"\s*+(?:(?:{words.report}|{words.attachments})(?s:.*)|{words.quotation})")
        self.attachments = re.compile(rf"\s*+{words.attachments}\s*+")
        self.attachments_end = re.compile(rf"\s*+{words.attachments_end}\s*+")
        self.request_tag = re.compile(words.request_tag)
        self.request_opening = re.compile(f"<{words.request_tag}>")
        self.interruption = re.compile(words.interruption)
        self.side_request = re.compile(rf"\s*+{words.side_request}")
        self.notice = re.compile(rf"\s*+(?:{words.notice}|{words.reminder}|{words.report}|{words.interruption}\s*+\Z)")
        self.rules = re.compile(words.rules)
        self.relayed_message = re.compile(words.relayed_message, re.IGNORECASE)
        self.relayed_message_end = re.compile(rf"{words.relayed_message_end}\s*+\Z")
        self.task_tracker_tool = re.compile(words.task_tracker_tool)
        self.task_table_tool = re.compile(words.task_table_tool)
        self.rule_file = re.compile(rf"(?<![\w.-]){words.rule_file}(?!\.?[\w-]|(?<=md)/)")


@lru_cache(maxsize=256)
def patterns_for(recognized: frozenset[Profile] = frozenset()) -> Patterns:
    """The wordings that apply everywhere, with those of the recognized agents."""
    wordings = [profile.everywhere for profile in PROFILES]
    wordings += [profile.if_recognized for profile in PROFILES if profile in recognized]
    by_field = zip(*map(astuple, wordings), strict=True)
    return Patterns(Wordings(*map(_any_of, by_field)))


def _any_of(expressions: tuple[str, ...]) -> str:
    return f"(?:{'|'.join(filter(None, expressions)) or _NEVER})"
