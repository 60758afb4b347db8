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
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/toolgate/toolgate/internal/lru"
)

const (
	postgresConnections = 9 // for each process; its heartbeat, its grouped writes and its lookups have one each
	postgresAttempts    = 3
	rollbackPatience    = time.Second
	upgradePatience     = 12 * time.Hour // it makes a few round trips for each run, and one that gives up starts again from nothing
)

// postgres relies on nothing that outlasts a transaction, so that it can be behind a pooler. The one
// exception is that it keeps statements prepared if it finds that it is not.
type postgres struct {
	db       *database
	pool     *sql.DB
	turns    chan struct{} // unlike the pool, a channel serves those who wait in order
	writes   *grouper
	lookups  *grouper
	folder   folder
	password string

	schema     string // of the tables, by which statements name them
	keepsPlans bool
	translated lru.Cache[string, string]
}

func openPostgres(ctx context.Context, location string) (*database, error) {
	config, err := parsePostgres(location)
	if err != nil {
		return nil, err
	}
	searchPath := config.RuntimeParams["search_path"]
	delete(config.RuntimeParams, "search_path") // a pooler refuses it
	modeIsChosen := strings.Contains(location, "default_query_exec_mode=")
	if !modeIsChosen {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	p := &postgres{pool: stdlib.OpenDB(*config), turns: make(chan struct{}, postgresConnections-3), password: config.Password}
	p.pool.SetMaxIdleConns(postgresConnections)
	p.pool.SetConnMaxIdleTime(5 * time.Minute)
	p.translated.Limit = 1 << 20
	p.db = newDatabase(p, "postgres://"+net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))+"/"+config.Database)
	p.folder.db = p.db
	isDirect, err := p.survey(ctx, searchPath)
	if err == nil {
		p.keepsPlans = isDirect && !modeIsChosen
		err = p.migrate(ctx)
	}
	if err != nil {
		p.pool.Close()
		return nil, err
	}
	p.writes, p.lookups = newGrouper(p.commitGroup, errNoAnswer), newGrouper(p.lookUpGroup, errNoAnswer)
	p.writes.splitsBursts, p.lookups.splitsBursts = true, true
	return p.db, nil
}

// survey sets the schema, and reports whether the connections lead straight to the server.
// A pooler makes up the process id that it tells a client.
func (p *postgres) survey(ctx context.Context, searchPath string) (isDirect bool, err error) {
	var schema sql.NullString
	err = p.db.read(ctx, func(c *conn) error {
		if searchPath != "" { // it lasts to the end of the round trip
			if err := c.exec(`SELECT set_config('search_path', ?, true)`, searchPath); err != nil {
				return err
			}
		}
		var process int64
		_, err := c.get(`SELECT pg_backend_pid(), coalesce((SELECT s.name FROM unnest(current_schemas(false)) WITH ORDINALITY s(name, place)
			JOIN pg_tables ON schemaname = s.name AND tablename = 'toolgate_format' ORDER BY place LIMIT 1), current_schema())`, nil, &process, &schema)
		isDirect = process == int64(c.statements.(*pipeline).conn.PgConn().PID())
		if err == nil && !schema.Valid {
			return errors.New("the search_path names no schema that exists and that this user may use; create one, or grant USAGE on it")
		}
		return err
	})
	p.schema = schema.String
	return isDirect, err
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
func (p *postgres) migrate(ctx context.Context) error {
	all, behind := migrationsOf("postgres"), false
	err := p.db.read(ctx, func(c *conn) error {
		format, err := p.format(c)
		if err == nil {
			behind, err = all.behind(format)
		}
		return err
	})
	if err != nil || !behind {
		return err
	}
	return p.db.submit(ctx, work{patience: upgradePatience, do: func(t *tx) error {
		err := t.exec(`SELECT pg_advisory_xact_lock(?, hashtext(?)), set_config('search_path', ?, true)`,
			applicationID, p.schema, pgx.Identifier{p.schema}.Sanitize())
		if err != nil {
			return err
		}
		format, err := p.format(&t.conn)
		if err != nil {
			return err
		}
		pipe := t.statements.(*pipeline)
		if err := all.apply(t, format, pipe.script); err != nil {
			return err
		}
		return t.exec(`UPDATE toolgate_format SET version = ?`, len(all))
	}})
}

func (p *postgres) format(c *conn) (format int, err error) {
	exists, err := c.get(`SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'toolgate_format'`, []any{p.schema}, new(int))
	if exists && err == nil {
		_, err = c.get(`SELECT version FROM toolgate_format`, nil, &format)
	}
	return format, err
}

var postgresDialect = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer("{now}", "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)",
		"{lock}", "FOR UPDATE", "{share}", "FOR SHARE", "{skip}", "FOR UPDATE SKIP LOCKED", "{find}", "strpos")
})

// translate also puts the schema before each name of ours that is not in quotes.
func (p *postgres) translate(query string) string {
	if known, ok := p.translated.Get(query); ok {
		return known
	}
	var out []byte
	for i, part := range strings.Split(postgresDialect().Replace(query), "?") {
		if i > 0 {
			out = strconv.AppendInt(append(out, '$'), int64(i), 10)
		}
		out = append(out, part...)
	}
	const prefix = "toolgate_"
	translated := strings.NewReplacer("'"+prefix, "'"+prefix, prefix, pgx.Identifier{p.schema}.Sanitize()+"."+prefix).Replace(string(out))
	p.translated.Put(query, translated, len(query)+len(translated))
	return translated
}

func (*postgres) elements() string {
	return `json_array_elements_text(CAST(CAST(? AS text) AS json)) a(value)`
}

// connected calls fn on a connection. It tries again after a deadlock, or if the connection has died
// since it was last used, but never if a commit may have happened.
func (p *postgres) connected(ctx context.Context, urgent bool, fn func(*pipeline) error) error {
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
		pipe, lost := &pipeline{ctx: ctx, server: p}, false
		err = c.Raw(func(raw any) error {
			pipe.conn = raw.(*stdlib.Conn).Conn()
			err := fn(pipe)
			lost = failed(err) && pipe.conn.IsClosed()
			return err
		})
		c.Close()
		if lost && ctx.Err() == nil { // its idle neighbours have most likely gone too
			p.pool.SetMaxIdleConns(0)
			p.pool.SetMaxIdleConns(postgresConnections)
		}
		const deadlock = "40P01"
		if pipe.mayHaveCommitted || attempt == postgresAttempts || ctx.Err() != nil || !lost && postgresCode(err) != deadlock {
			return err
		}
	}
}

func (p *postgres) view(ctx context.Context, fn func(*conn) error) error {
	return p.connected(ctx, false, func(pipe *pipeline) error { return fn(&conn{pipe}) })
}

func (p *postgres) explain(err error) error {
	if p.password != "" && strings.Contains(err.Error(), p.password) {
		return hidden{strings.ReplaceAll(err.Error(), p.password, "[password]"), err}
	}
	if code := postgresCode(err); strings.HasPrefix(code, "XX00") && code != "XX000" {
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

func (p *postgres) shut() error {
	err := errors.Join(p.writes.stop(), p.lookups.stop())
	p.folder.foldIfDue(foldAtClose)
	return errors.Join(err, p.pool.Close())
}
