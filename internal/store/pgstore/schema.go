package pgstore

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/jackc/pgx/v5"

	"example.com/halfway/internal/fault"
)

//go:embed schema_1.sql
var schema1 string

// migrate brings the tables up to date. Nodes that start together take turns.
func migrate(ctx context.Context, conn *pgx.Conn) error {
	// A released step never changes: add another. Nodes of the release before
	// keep running during an upgrade, so a step leaves what they use in place.
	steps := []string{schema1}

	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `
			SET LOCAL lock_timeout = 0;
			SET LOCAL idle_in_transaction_session_timeout = '5s';
			SELECT pg_advisory_xact_lock(1214344807, -1);
			CREATE TABLE IF NOT EXISTS halfway_schema (version integer PRIMARY KEY)`)
		if err != nil {
			return err
		}
		var version int
		if err := tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM halfway_schema`).Scan(&version); err != nil {
			return err
		}
		if version > len(steps) {
			return fault.New(fault.Invalid, "the database was set up by a newer Halfway (schema %d; this release knows up to %d); upgrade Halfway", version, len(steps))
		}
		for ; version < len(steps); version++ {
			if _, err := tx.Exec(ctx, fmt.Sprintf("%s; INSERT INTO halfway_schema VALUES (%d)", steps[version], version+1)); err != nil {
				return err
			}
		}
		return nil
	})
}
