# Installs the sandbox that tools/code runs scripts in, and the Python that it finds there.

command -v bwrap >/dev/null || apt_install bubblewrap
[[ -x /usr/bin/python3 ]] || apt_install python3
