"""Where pi, Cline, Kilo, Crush, Copilot CLI and Kimi Code find their providers. tests_agents/ runs the real ones."""

import json
import shutil
from pathlib import Path

import pytest

from tests.cli.test_run import (
    ANTHROPIC,
    OPENAI,
    OTHER,
    OWN,
    PROXY,
    fake,
    finish,
    launch,
    project,  # noqa: F401
    save,
    start,
    upstreams,
)
from tests.support.conversations import Conversation
from turnfold.cli.run.launchers import launcher_for
from turnfold.errors import ConfigError

CLINE, KIMI, CRUSH = "~/.cline/data/settings/providers.json", "~/.kimi-code/config.toml", "~/.config/crush/crush.json"
RECIPE = r"Run `turnfold serve --upstream URL`, and put http://127.0.0.1:8787/v1 in "

NODE_AGENT = """#!/usr/bin/env node
(async () => {
  for (const [url, body] of JSON.parse(require("fs").readFileSync(0))) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    await (await (url.includes("?") ? fetch(new Request(url, options)) : fetch(url, options))).text();
  }
  console.log(process.env.NODE_OPTIONS);
})();
"""


def cline_settings(last, **urls):
    return {"lastUsedProvider": last, "providers": {name: {"settings": {"baseUrl": url}} for name, url in urls.items()}}


def kimi_settings(url, window=100_000):
    own = f'[providers.own]\ntype = "openai"\nbase_url = "{url}"'
    return f'default_model = "m"\n{own}\n[models.m]\nprovider = "own"\nmax_context_size = {window}\n'


def crush_settings(url):
    return {"providers": {"own": {"base_url": url, "api_key": "sk-1"}}, "models": {"large": {"provider": "own"}}}


def fake_pi(*models):
    answers = [{"data": {"model": models[0] if models else None}}, {"data": {"models": models}}]
    return fake("pi", {"--offline": "\n".join(map(json.dumps, answers))})


def pi_model(name, url, api="openai-completions"):
    return {"provider": name, "id": "m", "baseUrl": url, "api": api, "contextWindow": 100_000}


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
async def test_only_model_calls_to_a_known_base_url_are_redirected(provider, other_provider, tmp_path):
    save("kimi", NODE_AGENT).chmod(0o755)
    save(KIMI, kimi_settings(f"{provider.url}/"))
    scratch = save(tmp_path / "with spaces/file", "").parent
    calls = [f"{provider.url}/chat/completions", f"{provider.url}/chat/completions?beta=1"]
    others = [f"{provider.url}/auth/refresh", f"{provider.url}0/chat/completions", f"{other_provider.url}/responses"]
    process = await start("./kimi", NODE_OPTIONS="--no-warnings", TMPDIR=str(scratch))

    code, output, _ = await finish(process, [(url, Conversation().request()) for url in (*calls, *others)])

    assert (code, output) == (0, "--no-warnings\n")
    assert ["Via" in seen.headers for seen in (*provider.posts, *other_provider.posts)] == [True] * 2 + [False] * 3


def test_pi_has_each_base_url_pointed_that_can_be():
    left_alone = [pi_model("aws", OPENAI, "bedrock-converse-stream"), pi_model("cloud", "https://{ACCOUNT}.example")]
    pi = fake_pi(pi_model("own", OWN), pi_model("twin", OWN), pi_model("other", OTHER), *left_alone)

    assert upstreams(pi) == {"own/m": OWN, "other/m": OTHER}
    assert launcher_for([pi], {}).settings_for(OPENAI) == ["own/m"]


def test_pi_reaches_chatgpt_through_the_proxy_only_without_a_websocket():
    pi = fake_pi(pi_model("chatgpt", OWN, "openai-codex-responses"))
    with pytest.raises(ConfigError, match='set "transport": "sse"'):
        upstreams(pi)

    save(".pi/settings.json", {"transport": "sse"})

    assert upstreams(pi) == {"chatgpt/m": OWN}


def test_cline_goes_by_its_option_then_its_last_provider_then_its_default():
    found = [upstreams("cline")]
    save(CLINE, cline_settings("own", unknown="", anthropic="", own=OWN))
    found += [upstreams("cline"), upstreams("cline", "-P", "openai-native")]
    save("isolated/settings/providers.json", cline_settings("own", own=OTHER))
    found.append(upstreams("cline", "--data-dir", "isolated"))

    assert [list(urls.values()) for urls in found] == [
        ["https://api.cline.bot/api/v1"],
        [OWN, f"{ANTHROPIC}/v1"],
        [OPENAI, f"{ANTHROPIC}/v1", OWN],
        [OTHER],
    ]


def test_a_named_upstream_gets_no_call_that_was_meant_for_an_unknown_host():
    save(CLINE, cline_settings("unknown", unknown="", own=OWN))
    launcher = launcher_for(["cline"], {})
    with pytest.raises(ConfigError, match="Name it with --upstream"):
        launcher.upstreams()

    launcher.launch(dict.fromkeys(launcher.settings_for(OTHER), PROXY), Path.cwd())

    assert json.loads(Path("redirect.json").read_text())["redirects"] == {OTHER: PROXY}


def test_kimi_code_goes_by_its_option_then_its_variables_then_its_file():
    claude = '[providers.claude]\ntype = "anthropic"\n[models.c]\nprovider = "claude"'
    save(KIMI, kimi_settings(OWN) + claude)
    added = {"KIMI_MODEL_NAME": "new", "KIMI_MODEL_BASE_URL": OTHER}

    found = [upstreams("kimi"), upstreams("kimi", **added), upstreams("kimi", "-m", "c", **added)]

    assert [list(urls.values()) for urls in found] == [
        [OWN, ANTHROPIC],
        [OTHER, OWN, ANTHROPIC],
        [ANTHROPIC, OWN, OTHER],
    ]


def test_kilos_gateway_keeps_its_paths():
    model = {"providerID": "kilo", "api": {"url": "https://own.example/api/openrouter/"}}
    kilo = fake("kilo", {"models": json.dumps(model, indent=2), "debug": '{"model": "kilo/m"}'})

    assert upstreams(kilo) == {"kilo": "https://own.example"}
    assert set(launch(kilo).env) == {"KILO_CONFIG_CONTENT", "KILO_NO_DAEMON"}


def test_crush_gets_a_copy_of_its_global_settings_and_sees_the_files_beside_them():
    settings = crush_settings("${HOST}/v1")
    save(CRUSH, settings)
    save("~/.config/crush/CRUSH.md", "My rules.")
    save(".env", f"OPENAI_API_ENDPOINT={OTHER}")
    env = {"HOST": "https://own.example", "OPENAI_API_KEY": "sk-2"}

    folder = Path(launch("crush", **env).env["CRUSH_GLOBAL_CONFIG"])

    assert json.loads(Path(CRUSH).expanduser().read_text()) == settings
    assert json.loads((folder / "crush.json").read_text())["providers"] == {
        "own": {"base_url": f"{PROXY}/v1", "api_key": "sk-1"},
        "openai": {"base_url": f"{PROXY}/v1"},
    }
    assert (folder / "CRUSH.md").read_text() == "My rules."
    (folder / "crush.json").unlink()
    assert upstreams("crush", **env) == {"own": OWN, "openai": OTHER}


@pytest.mark.parametrize("written", ["$(cat url)", "$NOT_SET/v1"])
def test_crush_has_no_default_put_in_place_of_a_base_url_that_only_it_can_read(written):
    save(CRUSH, {"providers": {"openai": {"base_url": written}}})

    with pytest.raises(ConfigError, match="Name it with --upstream"):
        upstreams("crush", OPENAI_API_KEY="sk-1")


@pytest.mark.parametrize(
    ("command", "env"),
    [
        (["copilot"], {"GITHUB_TOKEN": "gho_1"}),
        (["cline", "--zen", "Hi"], {}),
        (["crush"], {}),
        (["crush", "run", "-m", "openrouter/a/b"], {}),
        (["claude"], {"CLAUDE_CODE_USE_BEDROCK": "1"}),
        (["./opencode"], {}),
        (["./pi"], {}),
    ],
)
def test_an_agent_with_no_way_in_gets_the_recipe_for_serve(command, env):
    save("crush.json", crush_settings(OWN))
    models = [{"providerID": name, "api": {"url": OWN}} for name in ("github-copilot", "own")]
    listing = "\n".join(json.dumps(model, indent=2) for model in models)
    fake("opencode", {"models": listing, "debug": '{"model": "github-copilot/m"}'})
    fake_pi(pi_model("aws", OWN, "bedrock-converse-stream"))

    with pytest.raises(ConfigError, match=RECIPE):
        upstreams(*command, **env)


@pytest.mark.parametrize(
    ("program", "setting", "threshold"),
    [("./pi", "own/m", 70_000), ("kimi", "m", 50_000), ("crush", "own", 280_000), ("copilot", "", 48_000)],
)
def test_the_threshold_follows_the_agents_settings(program, setting, threshold):
    fake_pi(pi_model("own", OWN))
    save("~/.pi/agent/settings.json", {"compaction": {"reserveTokens": 30_000}})
    save(KIMI, kimi_settings(OWN))
    save(CRUSH, {"providers": {"own": {"models": [{"context_window": 300_000}]}}})

    launcher = launcher_for([program], {"COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "60000"})

    assert launcher.compaction(setting).threshold == threshold


@pytest.mark.parametrize(
    ("flags", "own", "expected"),
    [
        ((), (), "--compaction=off"),
        (("--budget", "50k"), (), "--compaction=off"),
        ((), ("--compaction", "basic"), "--compaction basic"),
        (("--shadow",), (), ""),
        (("--working-budget", "off"), (), ""),
    ],
)
async def test_an_agents_own_compaction_is_switched_off_only_where_turnfold_folds(provider, flags, own, expected):
    save("cline", '#!/bin/sh\necho "$@"').chmod(0o755)
    save(CLINE, cline_settings("own", own=provider.url))

    _, output, _ = await finish(await start(*flags, "--", "./cline", *own))

    assert output.strip() == expected


@pytest.mark.parametrize("agent", ["cline", "crush"])
@pytest.mark.parametrize("is_known", [True, False])
async def test_an_agent_keeps_its_compaction_for_a_provider_that_has_no_proxy(provider, agent, is_known):
    other = provider.url if is_known else ""
    save(agent, '#!/bin/sh\necho "$@"; cat "$CRUSH_GLOBAL_CONFIG/crush.json" 2>/dev/null').chmod(0o755)
    save(CLINE, cline_settings("own", own=provider.url, other=other))
    crush = crush_settings(provider.url)
    crush["providers"]["other"] = {"base_url": other}
    save(CRUSH, crush)

    _, output, _ = await finish(await start("--", f"./{agent}"))

    assert ("--compaction=off" in output or "disable_auto_summarize" in output) == is_known


@pytest.mark.parametrize(
    ("agent", "path", "content"),
    [
        ("cline", CLINE, json.dumps(cline_settings("own", own=OWN), indent=1)),
        ("kimi", KIMI, kimi_settings(OWN)),
        ("crush", CRUSH, json.dumps(crush_settings(OWN), indent=1)),
    ],
)
def test_file_with_a_byte_order_mark_and_crlf_reads_the_same(agent, path, content):
    save(path, "\ufeff" + content.replace("\n", "\r\n"))

    assert list(upstreams(agent).values()) == [OWN]
