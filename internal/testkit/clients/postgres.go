package clients

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Postgres keeps its keys in one table. Only one goroutine may write.
type Postgres struct {
	Login   Login
	writing *pgx.Conn
}

// Connect opens a session with one member.
func (p *Postgres) Connect(ctx context.Context, endpoint string) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig("postgres://" + endpoint + "/postgres?sslmode=disable")
	if err != nil {
		return nil, err
	}
	login := p.Login()
	if config.User, config.Password, config.ConnectTimeout = login.User, login.Password, time.Second; login.TLS != nil {
		config.TLSConfig = login.TLS.Clone()
		config.TLSConfig.ServerName = config.Host
	}
	return pgx.ConnectConfig(ctx, config)
}

// Primary returns a session with the first member that takes writes, and its endpoint.
func (p *Postgres) Primary(ctx context.Context, endpoints []string) (*pgx.Conn, string, error) {
	failures := errors.New("no member takes writes")
	for _, endpoint := range endpoints {
		db, err := p.Connect(ctx, endpoint)
		if err == nil {
			var replica bool
			if err = db.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&replica); err == nil && !replica {
				return db, endpoint, nil
			}
			_ = db.Close(ctx) // nothing was written
		}
		failures = errors.Join(failures, err)
	}
	return nil, "", failures
}

func (p *Postgres) Write(ctx context.Context, endpoints []string, key, value string) (err error) {
	if p.writing == nil {
		if p.writing, _, err = p.Primary(ctx, endpoints); err != nil {
			return err
		}
		_, err = p.writing.Exec(ctx, "CREATE TABLE IF NOT EXISTS kept (key text PRIMARY KEY, value text)")
	}
	if err == nil {
		_, err = p.writing.Exec(ctx, "INSERT INTO kept VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2", key, value)
	}
	if err != nil {
		_ = p.writing.Close(ctx) // the write has failed already
		p.writing = nil
	}
	return err
}

func (p *Postgres) Read(ctx context.Context, endpoints []string) (map[string]string, error) {
	db, _, err := p.Primary(ctx, endpoints)
	if err != nil {
		return nil, err
	}
	defer db.Close(ctx)
	return Table(ctx, db)
}

// Table returns the keys that one member has.
func Table(ctx context.Context, db *pgx.Conn) (map[string]string, error) {
	found := map[string]string{}
	var key, value string
	rows, _ := db.Query(ctx, "SELECT key, value FROM kept") // the rows have its error
	_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		found[key] = value
		return nil
	})
	return found, err
}

// Members returns the primary, and whoever has a slot there. A slot that none of the endpoints uses stands for itself.
func (p *Postgres) Members(ctx context.Context, endpoints []string) ([]string, error) {
	db, primary, err := p.Primary(ctx, endpoints)
	if err != nil {
		return nil, err
	}
	defer db.Close(ctx)
	rows, _ := db.Query(ctx, "SELECT slot_name || CASE WHEN active THEN '' ELSE ' (idle)' END FROM pg_replication_slots WHERE NOT temporary") // the rows have its error
	members, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, endpoint := range endpoints {
		replica, err := p.Connect(ctx, endpoint)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", endpoint, err)
		}
		var slot string
		var port int
		err = replica.QueryRow(ctx, "SELECT current_setting('primary_slot_name'), inet_server_port()").Scan(&slot, &port)
		if err = errors.Join(err, replica.Close(ctx)); err != nil {
			return nil, err
		}
		for i := range members {
			if host, _, _ := strings.Cut(endpoint, ":"); members[i] == slot && endpoint != primary {
				members[i] = net.JoinHostPort(host, strconv.Itoa(port))
			}
		}
	}
	return append(members, primary), err
}
