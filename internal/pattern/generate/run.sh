# Writes properties.txt from the Unicode version of the Node.js on PATH.
set -eu
modules=$(mktemp -d)
trap 'rm -rf "$modules"' EXIT
npm install --prefix "$modules" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
	unicode-property-aliases-ecmascript@2.2.0 unicode-property-value-aliases-ecmascript@2.2.1
NODE_PATH=$modules/node_modules node generate/properties.mjs >properties.txt
