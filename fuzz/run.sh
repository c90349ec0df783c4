#!/usr/bin/env bash
# run.sh SECONDS [TARGET]...: fuzzes each target, or all, for that long.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?usage: fuzz/run.sh SECONDS [TARGET]...}
shift

RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh \
  cargo build --workspace --features saltline-fuzz/libfuzzer --bin saltline-fuzz
fuzzer=target/debug/saltline-fuzz
# Without a target it lists them.
read -ra targets <<<"${*:-$($fuzzer || true)}"

failed=0
for target in "${targets[@]}"; do
  folder=target/fuzz/$target
  mkdir -p "$folder/corpus"
  if SALTLINE_FUZZ_TARGET=$target SALTLINE_FUZZ_CORPUS=$folder/corpus "$fuzzer" "$folder/corpus" \
    -max_total_time="$seconds" -timeout=20 -artifact_prefix="$folder/" 2>"$folder/log"; then
    echo "$target: $(tail -n 1 "$folder/log")"
  else
    echo "$target: FAILED, see $folder/log"
    failed=1
  fi
done
exit $failed
