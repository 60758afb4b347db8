# Installs the official Python and TypeScript clients, which the gateway's tests drive, and exports
# TOOLGATE_TEST_PYTHON (an interpreter) and TOOLGATE_TEST_NODE (a folder with node_modules).
# Set TOOLGATE_TEST_CLIENTS to a folder outside the repository to keep them between runs.

clients_dir=${TOOLGATE_TEST_CLIENTS:-$scratch/clients}

if ! command -v micromamba >/dev/null; then
	echo "micromamba is needed to install the Python clients from conda-forge." >&2
	echo "It is a single program: follow the installation guide of the mamba project, or install" >&2
	echo "it with your package manager, and put it on PATH." >&2
	exit 1
fi
command -v npm >/dev/null || apt_install nodejs npm

if [[ ! -x $clients_dir/python/bin/python ]]; then
	micromamba create --yes --quiet --prefix "$clients_dir/python" --override-channels --channel conda-forge \
		python=3.12 anthropic=1.4.0 openai=2.29.0
fi
npm install --prefix "$clients_dir/node" --no-package-lock --no-save --ignore-scripts --no-audit --no-fund --loglevel error \
	@anthropic-ai/sdk@1.25.0 openai@7.83.0

export TOOLGATE_TEST_PYTHON=$clients_dir/python/bin/python TOOLGATE_TEST_NODE=$clients_dir/node
