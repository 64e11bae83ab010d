#!/bin/bash
# Print the path of a Python of the given version, or say how to get one:  find-python.sh 3.14 [INTERPRETER]
version=$1
if [ $# -gt 1 ]; then
  candidates=("$2")
  cause="which $2 is not"
else
  cause="and none was found"
  candidates=(
    "python$version" python3 python "/usr/local/bin/python$version" "/usr/bin/python$version"
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python
    "$(uv python find --no-project "$version" 2>/dev/null)"
    "$HOME/python-$version/bin/python"
  )
fi

report='import sys; print(sys.executable) if "%d.%d" % sys.version_info[:2] == sys.argv[1] else sys.exit(1)'
for candidate in "${candidates[@]}"; do
  "$candidate" -c "$report" "$version" 2>/dev/null && exit
done

cat >&2 <<END
error: this needs Python $version, $cause. Get it in one of these ways, and run make again:
  module load python/$version
  uv python install $version
  pyenv install $version
  conda create --prefix ~/python-$version --channel conda-forge python=$version
Name one that lies elsewhere with \`make PYTHON=/path/to/python\`.
END
exit 1
