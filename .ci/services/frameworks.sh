# Installs the agent frameworks that tests drive, and exports their folder as TOOLGATE_TEST_FRAMEWORKS.
# It holds node_modules, which has Claude Code as part of the Claude Agent SDK, and two Python
# environments, since their packages conflict. The first also has a Node.js that is newer than Debian's.
# Set TOOLGATE_TEST_FRAMEWORKS to a folder outside the repository to keep them between runs.

frameworks_dir=${TOOLGATE_TEST_FRAMEWORKS:-$scratch/frameworks}

command -v ip >/dev/null || apt_install iproute2 # brings up loopback in the tests' network namespace

# frameworks_environment NAME PACKAGE... creates an environment unless it exists.
frameworks_environment() {
	[[ -x $frameworks_dir/$1/bin/python ]] ||
		micromamba create --yes --quiet --prefix "$frameworks_dir/$1" --override-channels --channel conda-forge \
			python=3.12 "${@:2}"
}
frameworks_environment agents openai-agents=0.10.5 nodejs=24
frameworks_environment langchain langchain=1.2.13 langchain-openai=1.1.11 langgraph=1.1.3

PATH=$frameworks_dir/agents/bin:$PATH \
	npm install --prefix "$frameworks_dir" --no-package-lock --no-save --ignore-scripts --no-audit --no-fund --loglevel error \
	ai@7.1.21 @ai-sdk/openai@4.0.145 @ai-sdk/anthropic@4.0.129 @openai/agents@0.20.0 zod@4.6.7 \
	langchain@1.6.7 @langchain/core@1.5.1 @langchain/langgraph@1.7.5 @langchain/openai@1.8.5 @langchain/anthropic@1.6.6 \
	@anthropic-ai/claude-agent-sdk@0.3.358

export TOOLGATE_TEST_FRAMEWORKS=$frameworks_dir
