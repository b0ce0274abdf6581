from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from turnfold import ConfigError
from turnfold.cli import main
from turnfold.settings.loading import load

SECRET = "sk-proj-4f9Zq7CANARY1x8Lm2Vb6"
SIZE = "expected a number of tokens, such as 32000 or 32k"
BASE_URL = "expected a base URL, such as https://api.openai.com/v1"
TWO = "upstreams:\n  cloud: {url: http://a/v1}\n  local: {url: http://b/v1}\n"
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))

MISTAKES = {
    "models:\n  gpt-4o*:\n    budgt: 1k": "3: models.gpt-4o*.budgt: unknown key; did you mean 'budget'?",
    "\nbudget: 1k": "2: budget: unknown key; it belongs under `defaults`",
    "listen:\n  colour:": "2: listen.colour: unknown key; choose from host, port, shutdown_timeout",
    "defaults: {budget:64k}": (
        "1: defaults.budget:…: unknown key; write it as `key: value`, with a space after the colon"
    ),
    "listen:\n  port: 1\n  Port: 2": "3: listen.Port: duplicate key, first on line 2; keep one of them",
    "defaults:\n  budget: lots": f"2: defaults.budget: {SIZE}, not 'lots'",
    "defaults:\n  budget: 32.000": f"2: defaults.budget: {SIZE}, not '32.000'",
    "defaults:\n  tokens_ratio: 90": "2: defaults.tokens_ratio: expected a number less than or equal to 1, not '90'",
    "defaults:\n  compact_to: 55": (
        "2: defaults.compact_to: expected a share up to 0.9, such as 0.55, or a number of tokens, such as 20k, not '55'"
    ),
    "listen:\n  port: true": "2: listen.port: expected a whole number, not 'true'",
    "listen:\n  host: 0.0.0.0:80": "2: listen.host: expected an address without a port, such as 127.0.0.1 or 0.0.0.0",
    "state:\n  max_age_days: nan": "2: state.max_age_days: expected a number, such as 0.5, not 'nan'",
    "state:\n  dir: ~no-such-user/x": "2: state.dir: expected a path, such as ~/turnfold or /var/lib/turnfold",
    "state:\n  redis_url: localhost": "2: state.redis_url: expected a URL such as redis://127.0.0.1:6379/0",
    "access:\n  allowed_origins: app.example": (
        "2: access.allowed_origins.0: expected an origin with its scheme, such as https://app.example, "
        "not 'app.example'"
    ),
    "models:\n  a*, b*: {}": "2: models.a*, b*: expected one name or glob, without a list or curly quotes",
    "defaults:\n  strategy: summarize\n  options:\n    api_key: $KEY": (
        "4: defaults.options.api_key: write an environment variable as ${NAME}"
    ),
    "shadow: maybe": "1: shadow: expected true or false, not 'maybe'",
    "- listen": "1: expected keys with values, such as `listen: ...`",
    "upstreams:\n  a: http://a/v1": "2: upstreams.a: expected keys with values, such as `url: ...`",
    "upstreams:\n  a:\n    read_timeout: 1": "2: upstreams.a.url: this key is required; add it",
    "upstreams:\n  a:\n    url: localhost:8080": f"3: upstreams.a.url: {BASE_URL}",
    "upstreams:\n  a:\n    url: http://a/v1/chat/completions": (
        "3: upstreams.a.url: expected a base URL; leave out /chat/completions"
    ),
    "upstreams:\n  a:\n    url: http://a\n    api_key: k": (
        "4: upstreams.a.api_key: anyone who reaches the proxy could spend this key; set access.client_keys"
    ),
    f"{TWO}defaults:\n  upstream: locl": "5: defaults.upstream: no upstream is named 'locl'; did you mean 'local'?",
    TWO: "1: defaults.upstream: name the upstream for models that have none; choose from cloud, local",
    "access:\n  client_keys:\n    - a\n    - $KEY": "4: access.client_keys.1: write an environment variable as ${NAME}",
    "access:\n  admin_token: ${NOT_SET}": (
        "2: access.admin_token: the environment variable NOT_SET is not set; export it first"
    ),
    "access:\n  admin_token: ${A:-b}": (
        "2: access.admin_token: write a variable as ${NAME}, with no default; $${...} stands for itself"
    ),
    "models:\n  m:\n    strategy: summarise": (
        "3: models.m.strategy: unknown strategy 'summarise'; did you mean 'summarize'?"
    ),
    "defaults:\n  strategy: json:loads": (
        "2: defaults.strategy: json:loads is not a strategy; make it a subclass of turnfold.Strategy"
    ),
    "defaults:\n  counter: o200k_base": "2: defaults.counter: unknown counter 'o200k_base'; did you mean 'o200k'?",
    "defaults:\n  strategy: trim\n  options:\n    keep_recent: 2": (
        "4: defaults.options.keep_recent: unknown key; did you mean 'keep_recent_turns'?"
    ),
    "listen:\n  port:\xa01": "2: a no-break space; type a plain space in its place",
    "```yaml\nlisten:": "1: not valid YAML at column 1; remove the Markdown fence",
    "listen:\n\tport: 1": "2: not valid YAML at column 1; use spaces in place of tabs",
    "models:\n  *mini: {}": (
        "2: not valid YAML at column 3; put quotes around a glob or a value that starts with *, @ or %"
    ),
    "access: {admin_token: ${T}}": (
        "1: not valid YAML at column 24; inside braces or brackets, put quotes around ${NAME}"
    ),
    "shadow: 'yes\n\nlisten:": (
        "1: not valid YAML at column 9; check the indentation, the quotes and the space after each colon"
    ),
    "shadow: no\n---\nshadow: yes": "2: not valid YAML at column 1; keep one document in the file",
    "shadow: no\n# caf\xe9 au lait".encode("latin-1"): "2: not plain text; save the file as UTF-8",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_is_named_with_its_line_its_key_and_a_remedy(load_text, text, message):
    with pytest.raises(ConfigError) as raised:
        load_text(text)

    assert str(raised.value) == f"t.yaml:{message}"


def test_all_wrong_values_are_named_at_once(load_text):
    with pytest.raises(ConfigError, match=r"^t.yaml:1: listen.port: .*\nt.yaml:2: defaults.budget: .*$"):
        load_text("listen: {port: -1}\ndefaults: {budget: 0}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "lots"], f"--budget: {SIZE}, not 'lots'"),
        (["--upstream", ""], f"--upstream: {BASE_URL}"),
        (["--upstream", f"http://a:{SECRET}/v1"], f"--upstream: {BASE_URL}"),
        (["--port", "70000"], "--port: expected a number less than or equal to 65535, not 70000"),
        (["--host", "a..b"], "--host: expected an address without a port, such as 127.0.0.1 or 0.0.0.0, not 'a..b'"),
        (["--strategy", "trm"], "--strategy: unknown strategy 'trm'; did you mean 'trim'?"),
        (["--strategy", "my.Own"], "--strategy: unknown strategy 'my.Own'; write a class as package.module:Name"),
        (["--state-dir", "~no-such-user"], "--state-dir: expected a path, such as ~/turnfold or /var/lib/turnfold"),
        (["--config", "absent.yaml"], "absent.yaml: No such file or directory; check the path after --config"),
    ],
)
@pytest.mark.parametrize("file", [[], ["--config", str(Path(__file__).parents[2] / "config" / "models.yaml")]])
def test_a_wrong_flag_is_named(file, flags, message):
    result = CliRunner().invoke(main, ["serve", *file, *flags])

    assert (result.exit_code, result.output) == (1, f"Error: {message}\n")


def test_a_flag_does_not_move_the_summarisers_key(load_text):
    text = "upstreams: {a: {url: http://a}}\ndefaults: {strategy: summarize, options: {api_key: k}}"

    with pytest.raises(ConfigError, match=r"options\.api_key is meant for http://a"):
        load_text(text, upstream="http://b")


def test_a_flag_is_not_blamed_for_the_file(load_text):
    with pytest.raises(ConfigError, match=r"^t.yaml:2: models.m.upstream: no upstream is named 'x'"):
        load_text("models:\n  m: {upstream: x}", upstream="http://a/v1")


@pytest.mark.parametrize(
    "text",
    [
        "upstreams: {a: {url: 'https://me:SECRET@a/v1'}}",
        "upstreams: {a: {url: 'https://a/v1?key=SECRET'}}",
        "upstreams: {a: {url: http://a, api_key:SECRET}}",
        "upstreams: {a: {url: http://a, SECRET}}",
        "upstreams: {a: {url: http://a, apikey: SECRET}}",
        "upstreams: {a: {url: http://a, api_key: Bearer SECRET}}",
        "upstreams: {a: SECRET}",
        "access: {admin_token: *SECRET }",
        "access: {admin_token: !SECRET }",
        "access: {admin_token: '${SECRET}'}",
        "access: {admin_token: 'SECRET}",
        "access: {client_keys: {SECRET: alice}}",
        "state: {redis_url: ':SECRET@host'}",
        "defaults: {budget: '${KEY}'}",
        "defaults: {upstream: 'https://me:SECRET@a/v1'}",
        "defaults: {strategy: SECRET}",
        "defaults: {options: {api_key: SECRET}}",
        "SECRET",
    ],
)
def test_no_message_shows_a_secret(load_text, monkeypatch, text):
    monkeypatch.setenv("KEY", SECRET)

    with pytest.raises(ConfigError) as raised:
        load_text(text.replace("SECRET", SECRET))

    assert "canary" not in str(raised.value).lower()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("models: &a {m: *a}", "nested too deeply"),
        ("models: &a {<<: *a}", "nested too deeply"),
        (LAUGHS, "too many values"),
        ("- " * 5000, "nesting"),
        ("#" * 2**21, "larger than 1 MiB"),
    ],
    ids=["cycle", "merged cycle", "aliases", "deep", "large"],
)
def test_a_file_past_a_limit_is_refused(load_text, text, cause):
    with pytest.raises(ConfigError, match=cause):
        load_text(text)


PIECES = [
    *("listen", "port", "upstreams", "url", "models", "defaults", "options", "budget", "compact_to", "state", "dir"),
    *(": ", ": ", ":\n  ", ":\n    ", "\n", "- ", "? ", "{", "}", "[", "]", ", ", "&a ", "*a", "<<", "!!int ", "~"),
    *("1", ".inf", "x", '"\\0"', '"\\UFFFFFFFF"', "${", "'", "%", "\x85", "\ufeff"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_file_loads_or_gives_an_error_that_names_it(tmp_path, text):
    file = tmp_path / "t.yaml"
    file.write_text(text)
    try:
        load(file)
    except ConfigError as error:
        message = str(error)
    else:
        return
    assert message.startswith(f"{file}:")
