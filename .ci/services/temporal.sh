# Starts a throwaway Temporal server on loopback and exports its address as TOOLGATE_TEST_TEMPORAL.

temporal_version=1.7.0
temporal_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/toolgate-ci/temporalio-cli-$temporal_version
if [[ ! -x $temporal_prefix/bin/temporal ]]; then
	if ! command -v micromamba >/dev/null; then
		echo "The tests need micromamba on PATH, to install conda-forge's temporalio-cli." >&2
		exit 1
	fi
	micromamba create -q -y -p "$temporal_prefix" --override-channels -c conda-forge "temporalio-cli=$temporal_version"
fi

temporal_port=$(free_port)
"$temporal_prefix/bin/temporal" server start-dev --headless --ip 127.0.0.1 --port "$temporal_port" \
	--log-level error --disable-config-file >"$scratch/temporal.log" 2>&1 &
temporal_pid=$!
temporal_stop() {
	kill -KILL "$temporal_pid" # it keeps everything in memory
	wait "$temporal_pid" 2>/dev/null
}
on_exit temporal_stop

temporal_deadline=$((SECONDS + 120))
until "$temporal_prefix/bin/temporal" operator namespace describe --namespace default \
	--address "127.0.0.1:$temporal_port" --disable-config-file >/dev/null 2>&1; do
	if ((SECONDS > temporal_deadline)) || ! kill -0 "$temporal_pid" 2>/dev/null; then
		cat "$scratch/temporal.log" >&2
		exit 1
	fi
	sleep 0.5
done
export TOOLGATE_TEST_TEMPORAL=127.0.0.1:$temporal_port
