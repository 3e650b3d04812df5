// Package pgstore is the storage engine that several nodes share: one table in a
// PostgreSQL database.
package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/time/rate"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	defaultTimeout     = 10 * time.Second
	connectTimeout     = 3 * time.Second
	migrationTimeout   = time.Minute
	defaultConnections = 16
	cachedStatements   = 16
)

// Options tunes a Store. The zero value suits production.
type Options struct {
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// Timeout is how long the server may stay silent in a call of ordinary size.
	Timeout time.Duration
}

// Store implements store.Store. While the server is away calls fail with
// fault.Unavailable; they work again once it is back.
//
// A Commit that failed so may still be running on the server. A caller that must
// know its outcome first changes the key that fenced it.
type Store struct {
	pool    *pgxpool.Pool
	log     *slog.Logger
	timeout time.Duration
	// scans has a slot for each running Scan. Their visitors may use the store,
	// so they must not hold every connection.
	scans chan struct{}

	damageLog rate.Sometimes // a search for the end of the damage meets it hundreds of times

	explaining atomic.Bool               // errors go to the operator, so they carry the server's own words
	away       atomic.Bool               // the last call could not reach the server
	fullAt     atomic.Pointer[time.Time] // when the server last ran out of space
}

// Open connects to the database at url, and sets it up if need be. The error is
// retryable if the server is away. No error or log line contains the password.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	url, hardened := harden(url)
	config, err := configure(url)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, fault.New(fault.Invalid, "the PostgreSQL URL has a wrong pool setting: %w", err)
	}
	s := &Store{
		pool:    pool,
		log:     cmp.Or(options.Logger, slog.Default()),
		timeout: cmp.Or(options.Timeout, defaultTimeout),
		scans:   make(chan struct{}, config.MaxConns/2),

		damageLog: rate.Sometimes{Interval: time.Minute},
	}
	s.explaining.Store(true)
	err = s.call(ctx, migrationTimeout, migrate)
	if err == nil {
		err = store.CheckFormat(ctx, s)
	}
	if err != nil && hardened {
		err = fmt.Errorf("%w; %s", err, hardenedHint)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.explaining.Store(false)
	return s, nil
}

func configure(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	// The parser's error quotes the URL. And a password with a bare @ or / is read
	// as part of the host or the database, which errors name.
	if err != nil || slices.ContainsFunc([]string{config.ConnConfig.Host, config.ConnConfig.Database}, func(part string) bool { return strings.Contains(part, "@") }) {
		return nil, fault.New(fault.Invalid, "cannot use the PostgreSQL URL; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, percent-encode any @ / ? # or %% in the password, and check its options and the files that they name")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	config.MaxConns = max(config.MaxConns, 4)
	config.PingTimeout = connectTimeout
	config.MaxConnIdleTime = 5 * time.Minute
	config.AfterConnect = prepareSession

	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "halfway")
	// A URL written for a pooler may ask for another mode, in which values come as text.
	conn.DefaultQueryExecMode, conn.StatementCacheCapacity = pgx.QueryExecModeCacheStatement, cachedStatements
	conn.OnNotice = noteUnconfirmed
	if conn.ValidateConnect == nil { // of several hosts, find the primary
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

// prepareSession overrides whatever the server's defaults are for what the engine
// relies on. Plans are pinned to the index because a queue's table swings between
// empty and huge faster than its statistics follow.
func prepareSession(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	_, err := conn.Exec(ctx, `
		SELECT set_config(name, CASE setting WHEN 'remote_apply' THEN setting ELSE 'on' END, false) FROM pg_settings WHERE name = 'synchronous_commit';
		SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout');
		SET client_min_messages = warning;
		SET default_transaction_isolation = 'read committed';
		SET lock_timeout = '5s';
		SET idle_in_transaction_session_timeout = '2min';
		SET tcp_user_timeout = '2min';
		SET tcp_keepalives_idle = '30s';
		SET plan_cache_mode = force_generic_plan;
		SET enable_seqscan = off;
		SET enable_bitmapscan = off;
		SET jit = off`)
	return err
}

// Close waits for the calls in progress; later ones fail.
func (s *Store) Close() error {
	s.away.Store(true) // later calls are no news for the log
	s.pool.Close()
	return nil
}
