package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	postgresConnections = 8 // for each process, and one more for its heartbeat
	postgresAttempts    = 3

	// A frozen or unplugged client must not keep a budget locked, nor may a commit return before
	// it is on disk.
	postgresSession = `SET idle_in_transaction_session_timeout = '4s';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`
)

// postgres gives each change a transaction of its own; the server groups the commits.
type postgres struct {
	pool     *sql.DB
	turns    chan struct{} // unlike the pool, a channel serves those who wait in order
	password string
}

func openPostgres(ctx context.Context, location string) (*database, error) {
	config, err := parsePostgres(location)
	if err != nil {
		return nil, err
	}
	p := &postgres{turns: make(chan struct{}, postgresConnections), password: config.Password}
	p.pool = stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, c *pgx.Conn) error {
		_, err := c.Exec(ctx, postgresSession)
		return err
	}))
	p.pool.SetMaxIdleConns(postgresConnections + 1)
	p.pool.SetConnMaxIdleTime(5 * time.Minute)
	name := "postgres://" + net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database
	db := &database{engine: p, name: name, patience: defaultPatience}
	if err := p.migrate(ctx, db); err != nil {
		p.pool.Close()
		return nil, err
	}
	return db, nil
}

// parsePostgres says little about a bad URL, since it cannot tell which part is the password.
func parsePostgres(location string) (*pgx.ConnConfig, error) {
	_, rest, _ := strings.Cut(location, "://")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(rest[:at], "/?#@") {
		return nil, errors.New("the store's URL is ambiguous: write / ? # and @ in its user, password or settings as %2F %3F %23 and %40")
	}
	config, err := pgx.ParseConfig(location)
	if err != nil {
		return nil, errors.New("the store's URL is not valid: check that it reads postgres://USER:PASSWORD@HOST:PORT/DATABASE " +
			"with the password percent-encoded, and check its settings and the files that they name")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	return config, nil
}

// migrate takes no lock and needs no right to create tables if the store is up to date.
func (p *postgres) migrate(ctx context.Context, db *database) error {
	all, behind := migrationsOf("postgres"), false
	err := db.read(ctx, func(c *conn) error {
		format, err := postgresFormat(c)
		if err == nil {
			behind, err = all.behind(format)
		}
		return err
	})
	if err != nil || !behind {
		return err
	}
	return db.submit(ctx, work{patience: 10 * time.Minute, do: func(t *tx) error {
		if err := t.exec(`SELECT pg_advisory_xact_lock(?, hashtext(current_schema()))`, applicationID); err != nil {
			return err
		}
		format, err := postgresFormat(&t.conn)
		if err != nil {
			return err
		}
		verbatim := t.statements.(pooled)
		verbatim.translate = func(script string) string { return script }
		if err := all.apply(t, format, func(script string) error { return (&conn{verbatim}).exec(script) }); err != nil {
			return err
		}
		return t.exec(`UPDATE toolgate_format SET version = ?`, len(all))
	}})
}

func postgresFormat(c *conn) (format int, err error) {
	exists, err := c.get(`SELECT 1 FROM pg_tables WHERE schemaname = ANY (current_schemas(false)) AND tablename = 'toolgate_format'`, nil, new(int))
	if exists && err == nil {
		_, err = c.get(`SELECT version FROM toolgate_format`, nil, &format)
	}
	return format, err
}

var postgresDialect = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("{now}", "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)",
		"{lock}", "FOR UPDATE", "{share}", "FOR SHARE", "{skip}", "FOR UPDATE SKIP LOCKED", "{find}", "strpos")
})

func translateForPostgres(query string) string {
	var out []byte
	for i, part := range strings.Split(postgresDialect().Replace(query), "?") {
		if i > 0 {
			out = strconv.AppendInt(append(out, '$'), int64(i), 10)
		}
		out = append(out, part...)
	}
	return string(out)
}

// connected calls fn on a connection. It tries again after a failure that fn does not call final,
// if that came of a deadlock or of a connection that has died since it was last used.
func (p *postgres) connected(ctx context.Context, urgent bool, fn func(pooled) (final bool, err error)) error {
	if !urgent {
		select {
		case p.turns <- struct{}{}:
			defer func() { <-p.turns }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for attempt := 1; ; attempt++ {
		c, err := p.pool.Conn(ctx)
		if err != nil {
			return err
		}
		final, err := fn(pooled{ctx, c, translateForPostgres})
		lost := failed(err) && isLost(c)
		c.Close()
		if final || attempt == postgresAttempts || ctx.Err() != nil || !lost && !isDeadlock(err) {
			return err
		}
		if lost { // its idle neighbours have most likely gone too
			p.pool.SetMaxIdleConns(0)
			p.pool.SetMaxIdleConns(postgresConnections + 1)
		}
	}
}

func isLost(c *sql.Conn) (lost bool) {
	err := c.Raw(func(raw any) error {
		lost = raw.(*stdlib.Conn).Conn().IsClosed()
		return nil
	})
	return lost || err != nil
}

func isDeadlock(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == "40P01"
}

func (p *postgres) view(ctx context.Context, fn func(*conn) error) error {
	return p.connected(ctx, false, func(s pooled) (bool, error) { return false, fn(&conn{s}) })
}

func (p *postgres) transact(ctx context.Context, w work) error {
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	return p.connected(ctx, w.urgent, func(s pooled) (final bool, err error) {
		t := &tx{conn: conn{s}}
		if err := t.exec(`BEGIN ISOLATION LEVEL READ COMMITTED`); err != nil {
			return false, err
		}
		answer := w.do(t)
		if err = answer; !failed(answer) {
			err = t.flush()
		}
		if err == nil {
			// If its answer is lost, a commit may have happened, so it is never tried again.
			if err = t.exec(`COMMIT`); err == nil {
				return true, answer
			}
			final = true
		}
		abort(s.on.(*sql.Conn))
		return final, err
	})
}

// abort ends a transaction even after a cancel, which would otherwise leave its locks in the pool.
func abort(c *sql.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	c.ExecContext(ctx, `ROLLBACK`) // if this fails, the connection is closed
}

func (p *postgres) explain(err error) error {
	if p.password != "" && strings.Contains(err.Error(), p.password) {
		return hidden{strings.ReplaceAll(err.Error(), p.password, "[password]"), err}
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(e.Code, "XX00") && e.Code != "XX000" {
		return fmt.Errorf("%w; restore it from a backup: %w", ErrDamaged, err)
	}
	return err
}

// hidden is an error whose text has had the password taken out.
type hidden struct {
	text  string
	cause error
}

func (h hidden) Error() string        { return h.text }
func (h hidden) Is(target error) bool { return errors.Is(h.cause, target) }

func (p *postgres) shut() error { return p.pool.Close() }
