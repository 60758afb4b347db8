# Installs PgBouncer, which a test of the store starts in front of PostgreSQL, and exports its path as TOOLGATE_TEST_PGBOUNCER.

[[ -x /usr/sbin/pgbouncer ]] || apt_install pgbouncer
export TOOLGATE_TEST_PGBOUNCER=/usr/sbin/pgbouncer
