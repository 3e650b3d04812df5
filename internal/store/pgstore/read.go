package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/halfway/internal/store"
)

// A scan is read in pages, so that one that stops early has fetched little more
// than it visited.
const (
	firstPageRows = 64
	maxPageRows   = 8192
	pageBytes     = 8 << 20
)

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key []byte) ([]byte, error) {
	values, err := s.GetMany(ctx, [][]byte{key})
	if err != nil {
		return nil, err
	}
	if values[0] == nil {
		return nil, store.ErrNotFound
	}
	return values[0], nil
}

// GetMany implements store.Store.
func (s *Store) GetMany(ctx context.Context, keys [][]byte) ([][]byte, error) {
	const query = `SELECT (SELECT value FROM halfway_entries WHERE key = wanted)
		FROM unnest($1::bytea[]) WITH ORDINALITY AS list (wanted, place) ORDER BY place`
	values := make([][]byte, 0, len(keys))
	err := s.watchedCall(ctx, s.timeout, func(ctx context.Context, conn *pgx.Conn, watchdog *time.Timer) error {
		rows, _ := conn.Query(ctx, query, keys) // rows carries the error
		var value []byte
		_, err := pgx.ForEachRow(rows, []any{&value}, func() error {
			watchdog.Reset(s.timeout)
			values = append(values, value)
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Scan implements store.Store.
func (s *Store) Scan(ctx context.Context, start, end []byte, visit func(key, value []byte) bool) error {
	select {
	case s.scans <- struct{}{}:
		defer func() { <-s.scans }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.watchedCall(ctx, s.timeout, func(ctx context.Context, conn *pgx.Conn, watchdog *time.Timer) error {
		scan := pagedScan{from: append([]byte{}, start...), end: store.Bound(end), limit: firstPageRows}
		scan.visit = func(key, value []byte) bool {
			watchdog.Stop() // the visitor's time is not the server's
			defer watchdog.Reset(s.timeout)
			return visit(key, value)
		}
		err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
			for !scan.done {
				if err := scan.page(ctx, tx); err != nil {
					return err
				}
			}
			return nil
		})
		if scan.stopped {
			return nil // the visitor has all that it wanted
		}
		return err
	})
}

type pagedScan struct {
	from, end []byte
	limit     int
	visit     func(key, value []byte) bool
	// done is set at the end of the range, and with stopped when the visitor says so.
	done, stopped bool
}

func (p *pagedScan) page(ctx context.Context, tx pgx.Tx) error {
	const query = `SELECT key, value FROM halfway_entries WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3`
	rows, _ := tx.Query(ctx, query, p.from, p.end, p.limit) // rows carries the error
	defer rows.Close()
	count, size := 0, 0
	for !p.stopped && rows.Next() {
		row := rows.RawValues() // binary, which for bytea is the bytes themselves
		count, size = count+1, size+len(row[0])+len(row[1])
		p.from = append(append(p.from[:0], row[0]...), 0)
		p.stopped = !p.visit(row[0], row[1])
	}
	p.done = p.stopped || count < p.limit
	// The rest of a page must be read. If that is much, a new connection is cheaper.
	for unwanted := 0; rows.Next(); {
		if unwanted += len(rows.RawValues()[1]); unwanted > pageBytes {
			return tx.Conn().PgConn().Conn().Close()
		}
	}
	p.limit = max(1, min(4*p.limit, maxPageRows, count*pageBytes/max(size, 1)))
	rows.Close()
	return rows.Err()
}
