#!/bin/sh
# Prints the path of the Python that .python-version names. PYTHON names one to try first.
version=$(cat "$(dirname "$0")/../.python-version")
matches='import sys, ensurepip; sys.exit(not sys.version.startswith(sys.argv[1] + "."))'
for python in "${PYTHON:-python3}" "python$version"; do
    if "$python" -c "$matches" "$version" 2>/dev/null; then
        command -v "$python"
        exit 0
    fi
done
if command -v uv >/dev/null && uv python install "$version" >&2; then
    exec uv python find "$version"
fi
echo "Brinell needs Python $version with its venv module: Bytewax has no build for a later one." >&2
echo "Install it, or install uv, which fetches it. Then run make again." >&2
exit 1
