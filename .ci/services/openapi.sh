# Installs the OpenAPI descriptions of Notion and GitHub, and exports their folder as TOOLGATE_TEST_OPENAPI.
# Only the descriptions are unpacked, since GitHub's package holds 400 MB of other editions.

command -v npm >/dev/null || apt_install nodejs npm
mkdir -p "$scratch/openapi"

# openapi_unpack PACKAGE PATH copies one file of a package into the folder.
openapi_unpack() {
	local archive
	archive=$(cd "$scratch/openapi" && npm pack --silent "$1")
	tar -xzf "$scratch/openapi/$archive" -O "package/$2" >"$scratch/openapi/${2##*/}"
	rm "$scratch/openapi/$archive"
}
openapi_unpack @notionhq/notion-mcp-server@2.5.2 scripts/notion-openapi.json
openapi_unpack @octokit/openapi@24.0.0 generated/api.github.com.json

export TOOLGATE_TEST_OPENAPI=$scratch/openapi
