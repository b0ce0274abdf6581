from pathlib import Path
from typing import Any

import pytest

from turnfold import Fold, Section, Strategy
from turnfold.settings.loading import load
from turnfold.settings.models import Settings

FILE = """\
listen: {host: 0.0.0.0, port: 9000}
upstreams:
  default: {url: https://one.example/v1, read_timeout: 5}
  local: {url: http://127.0.0.1:8080/v1/}
state: {dir: /var/one}
defaults:
  budget: 64k
  strategy: trim
  options: {keep_recent_turns: 5}
  media: {image: 900}
models:
  gpt-*: {budget: 32k, options: {keep_initial_user: false}, media: {audio: 70}}
  gpt-4*: {budget: 1k}
  gpt-4o: {strategy: structural, options: {keep_last_rounds: 7}}
  qwen*: {upstream: local, context_window: 32768}
  opus[1m]: {budget: null}
"""


class Loose(Strategy):
    class Options(Section):
        anything: Any = None
        names: set[str] = set()

    def fold(self, history, context):
        return Fold()


@pytest.fixture
def loose(monkeypatch):
    monkeypatch.setattr("turnfold.Loose", Loose, raising=False)
    return "turnfold:Loose"


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("gpt-4o", ("default", 64_000, "structural")),
        ("GPT-4o", ("default", 64_000, "structural")),
        ("gpt-4.1", ("default", 32_000, "trim")),
        ("qwen3", ("local", None, "trim")),
        ("opus[1m]", ("default", None, "trim")),
        ("other", ("default", 64_000, "trim")),
    ],
)
def test_a_model_takes_its_exact_name_else_the_first_glob_else_the_defaults(load_text, model, expected):
    policy = load_text(FILE).for_model(model)

    assert (policy.upstream, policy.settings.budget, policy.strategy_name) == expected


def test_options_and_media_are_inherited_key_by_key(load_text):
    policies = load_text(FILE)

    same, other = policies.for_model("gpt-5").settings, policies.for_model("gpt-4o").settings
    assert same.options == {"keep_recent_turns": 5, "keep_initial_user": False}
    assert other.options == {"keep_last_rounds": 7}
    assert same.media.model_dump() == {"image": 900, "audio": 70, "file": 8000}


def test_flags_override_the_file(load_text):
    flags = {"host": "::1", "port": 0, "state_dir": Path("/var/two"), "shadow": True}
    policies = load_text(FILE, upstream="https://two.example/v1", budget="8k", strategy="Structural", **flags)

    settings = policies.settings
    assert (settings.listen.host, settings.listen.port, settings.state.dir, settings.shadow) == tuple(flags.values())
    assert {name: (upstream.url, upstream.read_timeout) for name, upstream in settings.upstreams.items()} == {
        "default": ("https://two.example/v1", 5),
        "local": ("http://127.0.0.1:8080/v1", 600),
    }
    assert {(policy.settings.budget, policy.strategy_name) for policy in policies} == {(8000, "structural")}
    assert [policy.settings.options for policy in policies if policy.settings.options] == [{"keep_last_rounds": 7}]


def test_flags_that_are_not_given_change_nothing(load_text):
    absent = dict.fromkeys(("upstream", "host", "port", "budget", "strategy", "state_dir"))

    assert load_text(FILE, shadow=False, **absent).settings == load_text(FILE).settings


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "listen:\nmodels:\ndefaults:\n  strategy:\n  options:\n"])
def test_what_is_left_empty_takes_its_default(load_text, text):
    assert load_text(text).settings.model_dump() == load().settings.model_dump() == Settings().model_dump()


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "  \n\n"),
        FILE.replace("budget", "Budget").replace("models", "MODELS"),
        FILE.replace("64k", "064000").replace("9000", "'9000'"),
        f"---\n{FILE}...\n",
    ],
    ids=["bom", "utf-16", "crlf", "blanks", "letter case", "padded and quoted", "markers"],
)
def test_a_file_means_the_same_however_it_is_saved(load_text, saved):
    assert load_text(saved).settings == load_text(FILE).settings


def test_names_and_keys_stay_as_written_where_yaml_would_guess_a_type(load_text):
    settings = load_text("models: {3.10: , no: , 2024-05-13: }\naccess: {admin_token: 0123}").settings

    assert list(settings.models) == ["3.10", "no", "2024-05-13"]
    assert settings.access.admin_token.get_secret_value() == "0123"


def test_a_custom_strategy_gets_numbers_and_truth_values(load_text, loose):
    policy = load_text(f"defaults: {{strategy: {loose}, options: {{anything: [1, 0.5, true, '2', 010, ~]}}}}").default

    assert policy.strategy.options.anything == [1, 0.5, True, "2", "010", None]


def test_a_set_among_the_options_is_signed_in_one_order(load_text, loose):
    policy = load_text(f"defaults: {{strategy: {loose}, options: {{names: [f, e, d, c, b, a]}}}}").default

    assert '["a", "b", "c", "d", "e", "f"]' in policy.signature


def test_anchors_share_settings(load_text):
    models = load_text("models:\n  a: &a {budget: 1k, strategy: trim}\n  b: &b {<<: *a, budget: 2k}\n  c: *b").by_name

    assert [(p.settings.budget, p.strategy_name) for p in models.values()] == [(1000, "trim")] + [(2000, "trim")] * 2


def test_values_come_from_the_environment_and_stay_text(load_text, monkeypatch):
    monkeypatch.setenv("PORT", "81")
    monkeypatch.setenv("KEYS", "a:{b}#c, ${PORT}\n")

    settings = load_text("listen:\n  port: 80${PORT}\naccess:\n  client_keys: ${KEYS}\n  admin_token: $${X}").settings

    assert settings.listen.port == 8081
    assert [key.get_secret_value() for key in settings.access.client_keys] == ["a:{b}#c", "${PORT}"]
    assert settings.access.admin_token.get_secret_value() == "${X}"


@pytest.mark.parametrize(("written", "value"), [("0.4", 0.4), ("40%", 0.4), ("20k", 20_000), ("20000", 20_000)])
def test_compact_to_is_a_share_or_a_size(load_text, written, value):
    assert load_text(f"defaults:\n  compact_to: {written}").default.settings.compact_to == value
