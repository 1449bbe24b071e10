#!/bin/sh
# Prints the path of a Python that Brinell supports. PYTHON names one to try first.
supported='import sys, ensurepip; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))'
for python in "${PYTHON:-python3}" python3.12 python3.11; do
    if "$python" -c "$supported" 2>/dev/null; then
        command -v "$python"
        exit 0
    fi
done
if command -v uv >/dev/null && uv python install 3.12 >&2; then
    exec uv python find 3.12
fi
echo "Brinell needs Python 3.11 or 3.12 with its venv module (on Debian: apt install python3-venv)." >&2
echo "Install one, or install uv, which fetches one. Then run make again." >&2
exit 1
