# Installs the reference MCP servers and the TypeScript client, and exports their folder as TOOLGATE_TEST_NPM.

command -v npm >/dev/null || apt_install nodejs npm
npm install --prefix "$scratch/npm" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
	@modelcontextprotocol/server-filesystem@2026.8.31 \
	@modelcontextprotocol/server-everything@2026.8.31 \
	@modelcontextprotocol/sdk@1.32.3
export TOOLGATE_TEST_NPM=$scratch/npm
