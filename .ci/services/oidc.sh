# Installs the OpenID provider that the dashboard's tests sign in through, and exports its folder as TOOLGATE_TEST_OIDC.

command -v npm >/dev/null || apt_install nodejs npm
npm install --prefix "$scratch/oidc" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error oidc-provider@9.16.1
export TOOLGATE_TEST_OIDC=$scratch/oidc
