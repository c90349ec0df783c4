#!/usr/bin/env bash
# Lints, builds and installs the SDKs for Python, C and microcontrollers, and tests them against a real gateway.
# .ci/run lists the packages that it needs. It installs the wheel into the Python that is active, and passes its
# arguments to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
export CARGO_TARGET_DIR=$PWD/target
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

ruff format --check --no-cache --line-length 120 sdk bench/python.py
(cd sdk/python && mypy --cache-dir "$work/mypy" saltline ../../bench/python.py)
git ls-files -z 'sdk/*.c' 'sdk/micro/*.h' 'sdk/*.ino' | xargs -0 clang-format --dry-run -Werror
cppcheck --quiet --error-exitcode=1 --enable=warning,portability --inline-suppr sdk/micro/src sdk/c/example
cc -std=c99 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -fsyntax-only sdk/micro/src/saltline_micro.c

cargo build --locked --workspace --bins
make --silent -C sdk/c PROFILE=dev PREFIX="$work/c" all install
maturin build --locked --manifest-path sdk/python/Cargo.toml --out "$work"
pip install -q --force-reinstall --no-deps "$work"/saltline-*-abi3-*.whl
MATURIN_PEP517_ARGS="--profile dev" pip install -q --target "$work/cloned" "git+file://$PWD#subdirectory=sdk/python"
PYTHONPATH=$work/cloned python -c "import saltline; assert saltline.__file__.startswith('$work')"

SALTLINE_TEST_PROGRAMS=$PWD/target/debug SALTLINE_TEST_C_PREFIX=$work/c pytest -q -p no:cacheprovider sdk/tests "$@"
