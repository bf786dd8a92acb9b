package postgres

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/secure/precis"

	"example.com/ebb/internal/core/model"
)

// wrongPassword is the code with which a server turns a login down.
const wrongPassword = "28P01"

func hasCode(err error, code string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == code
}

// plain returns the server's own words, without the driver's account of the connection.
func plain(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Message
	} else if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err.Error()
	}
	return err.Error()
}

type session struct{ *pgconn.PgConn }

// connect logs in to a member. Nothing of the controller's own PG variables applies.
func connect(ctx context.Context, c *model.Cluster, in *model.InstanceInfo, config *tls.Config, user, password string) (session, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	settings, err := pgconn.ParseConfig("host=127.0.0.1 port=1 dbname=postgres sslmode=disable target_session_attrs=any")
	if err != nil {
		return session{}, err
	}
	settings.User, settings.Password, settings.TLSConfig = user, password, config
	settings.RuntimeParams = map[string]string{"application_name": "ebb", "search_path": "pg_catalog", "standard_conforming_strings": "on", "client_encoding": "UTF8"}
	settings.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return c.Dial(ctx, in, in.Ports[sqlPort]) }
	conn, err := pgconn.ConnectConfig(ctx, settings)
	return session{conn}, err
}

// enter logs in with Patroni's account, which no rotation changes.
func (f *flavor) enter(ctx context.Context, c *model.Cluster, m *member) (session, error) {
	return connect(ctx, c, m.in, m.api.TLS, superuser, m.api.Password)
}

func (s session) close() { _ = s.Conn().Close() }

// rows runs a query, whose arguments are $1 and so on.
func (s session) rows(ctx context.Context, query string, args ...string) (rows [][]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var values [][]byte
	for _, arg := range args {
		values = append(values, []byte(arg))
	}
	result := s.ExecParams(ctx, query, values, nil, nil, nil).Read()
	for _, cells := range result.Rows {
		var row []string
		for _, cell := range cells {
			row = append(row, string(cell))
		}
		rows = append(rows, row)
	}
	return rows, result.Err
}

// database is what the primary says in SQL.
type database struct {
	// replicas holds those that it sends its log to, by name.
	replicas map[string]replica
	slots    map[string]bool
	shared   map[string]int
	// sources says where each parameter that ebb sets has its value from, if the server knows it.
	sources map[string]string
	// young says that it has started or been promoted so lately that its replicas may be yet to find it.
	young bool
}

type replica struct {
	streaming, synchronous bool
	// lag is how many bytes of the log it has yet to flush.
	lag int64
}

func (s session) describe(ctx context.Context) (d database, err error) {
	d = database{replicas: map[string]replica{}, slots: map[string]bool{}, shared: map[string]int{}, sources: map[string]string{}}
	rows, err := s.rows(ctx, `SELECT 'replica', application_name, state || ' ' || sync_state, pg_wal_lsn_diff(pg_current_wal_flush_lsn(), flush_lsn)::text FROM pg_stat_replication
		UNION ALL SELECT 'slot', slot_name::text, '', '' FROM pg_replication_slots
		UNION ALL SELECT 'young', '', '', '' WHERE now() - interval '30s' < greatest(pg_postmaster_start_time(),
			(pg_stat_file('pg_wal/' || left(pg_walfile_name(pg_current_wal_lsn()), 8) || '.history', true)).modification)
		UNION ALL SELECT 'setting', lower(name), source, setting FROM pg_settings`)
	for _, row := range rows {
		switch name := row[1]; row[0] {
		case "replica":
			lag, unflushed := strconv.ParseInt(row[3], 10, 64)
			if streaming := strings.HasPrefix(row[2], "streaming ") && unflushed == nil; streaming || !d.replicas[name].streaming {
				d.replicas[name] = replica{streaming: streaming, synchronous: strings.HasSuffix(row[2], " sync"), lag: lag}
			}
		case "slot":
			d.slots[name] = true
		case "young":
			d.young = true
		default:
			d.sources[name] = row[2]
			d.shared[name], _ = strconv.Atoi(row[3]) // only numbers are asked for
		}
	}
	return d, err
}

// setAccount makes the administrator, or gives it its password.
func (s session) setAccount(ctx context.Context, user, password string) error {
	known, err := s.rows(ctx, "SELECT 1 FROM pg_roles WHERE rolname = $1", user)
	if err != nil {
		return err
	}
	verb := "ALTER"
	if len(known) == 0 {
		verb = "CREATE"
	}
	statement, err := roleStatement(verb, user, "SUPERUSER", password)
	if err == nil {
		_, err = s.rows(ctx, statement)
	}
	return err
}

// roleStatement holds the password only as a verifier, since the server may log it.
func roleStatement(verb, user, right, password string) (string, error) {
	const rounds = 4096
	if prepared, err := precis.OpaqueString.String(password); err == nil { // as clients do, and else they send it as it is
		password = prepared
	}
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, rounds, sha256.Size)
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf(`%s ROLE "%s" WITH LOGIN %s PASSWORD 'SCRAM-SHA-256$%d:%s$%s:%s'`,
		verb, strings.ReplaceAll(user, `"`, `""`), right, rounds, encode(salt), encode(stored[:]), encode(key("Server Key"))), err
}
