# Starts a throwaway PostgreSQL cluster on loopback and exports its URL as TOOLGATE_TEST_POSTGRES.

compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || apt_install postgresql
postgres_bin=$(dirname "$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)")
postgres_dir=$scratch/postgres
postgres_port=$(free_port)
postgres_password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')

mkdir -m 700 "$postgres_dir"
echo "$postgres_password" >"$postgres_dir/password"
postgres_as=()
if ((EUID == 0)); then # PostgreSQL refuses to run as root
	chown -R postgres "$postgres_dir"
	postgres_as=(runuser -u postgres --)
fi

postgres_do() { (cd "$postgres_dir" && "${postgres_as[@]}" "$postgres_bin/$1" -D data "${@:2}" >/dev/null); }
postgres_stop() { postgres_do pg_ctl stop -m immediate; }

postgres_do initdb --username toolgate --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync
on_exit postgres_stop
postgres_do pg_ctl start --wait --log log \
	-o "-p $postgres_port -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300 -c fsync=off" ||
	{
		cat "$postgres_dir/log" >&2
		exit 1
	}
export TOOLGATE_TEST_POSTGRES="postgres://toolgate:$postgres_password@127.0.0.1:$postgres_port/postgres?sslmode=disable"
