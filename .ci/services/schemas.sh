# Installs the libraries whose schemas the tests enforce, and exports their folder as TOOLGATE_TEST_SCHEMAS.
# It holds node_modules, and two Python environments: pydantic-old and pydantic-new.
# The second also has the Node.js that resend-mcp needs, and that patterns are compared with.
# Set TOOLGATE_TEST_SCHEMAS to a folder outside the repository to keep them between runs.

schemas_dir=${TOOLGATE_TEST_SCHEMAS:-$scratch/schemas}

# schemas_environment NAME PACKAGE... creates an environment unless it exists.
schemas_environment() {
	[[ -x $schemas_dir/$1/bin/python ]] ||
		micromamba create --yes --quiet --prefix "$schemas_dir/$1" --override-channels --channel conda-forge \
			python=3.12 email-validator "${@:2}"
}
schemas_environment pydantic-old pydantic=2.12
schemas_environment pydantic-new pydantic=2.14.1 nodejs=24

PATH=$schemas_dir/pydantic-new/bin:$PATH \
	npm install --prefix "$schemas_dir" --no-package-lock --no-save --ignore-scripts --no-audit --no-fund --loglevel error \
	zod-old@npm:zod@4.1 zod-new@npm:zod@4.6.7 resend-mcp@2.22.0

export TOOLGATE_TEST_SCHEMAS=$schemas_dir
