#!/bin/sh
# One shard of a build, as a task of a Slurm job array. It starts in the job's folder.
#   slurm-shard.sh STORE KBUILD RUNNER
set -eu
# With --export=NONE, Slurm still loads the user's login profile.
if [ -z "${KBUILD_SHARD_INDEX:-}" ]; then
  exec env -i KBUILD_SHARD_INDEX="$SLURM_ARRAY_TASK_ID" PATH="$PATH" HOME="${HOME:-/}" \
    TMPDIR="${TMPDIR:-/tmp}" /bin/sh "$0" "$@"
fi
folder=$PWD store=$1 kbuild=$2 runner=$3 index=$KBUILD_SHARD_INDEX

# Scratch space, locks and the cache are on the node's own disk. Only toolchains are shared.
KBUILD_HOME=$(mktemp -d)
trap 'rm -rf "$KBUILD_HOME"' EXIT
trap 'exit 143' TERM
mkdir "$KBUILD_HOME/v1"
ln -s "$store/layers" "$store/imports" "$KBUILD_HOME/v1"
export KBUILD_HOME

for file in "$folder"/variables/*; do
  if [ -f "$file" ]; then export "${file##*/}=$(cat "$file")"; fi
done

cd "$folder/project"
status=0
"$kbuild" slurm-task "$folder/request.json" --index "$index" --runner "$runner" \
  >"$folder/$index.unfinished" || status=$?
# After a signal there is no result, and the shard counts as lost.
if [ "$status" -lt 128 ]; then mv "$folder/$index.unfinished" "$folder/$index.json"; fi
exit "$status"
