#!/bin/sh
# Installs the pinned agents into .agents/. Needs Node 22 or newer, and Python 3.11 or 3.12 for aider.
set -eu
cd "$(dirname "$0")"
mkdir -p .agents
cd .agents

node -e 'if (parseInt(process.versions.node) < 22) { console.error("the agents need Node 22"); process.exit(1) }'
npm install --prefix . --ignore-scripts \
  opencode-ai@1.19.5 @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358 @qwen-code/qwen-code@0.24.4
npm rebuild --prefix .

install() {
  "${PYTHON:-python3}" -m venv "$1"
  "$1/bin/pip" install --quiet "$2"
}
install agents-sdk openai-agents==0.30.0
install aider aider-chat==0.86.2
touch installed
