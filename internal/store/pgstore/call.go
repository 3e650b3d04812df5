package pgstore

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// SQLSTATE codes.
const (
	codeConflict = "HW001" // raised by halfway_commit
	codeDeadlock = "40P01"
	codeLockWait = "55P03"
	codeDiskFull = "53100"
	codeDamaged  = "XX001"
	codeBadIndex = "XX002"
	// A prepared statement is there already, or is gone.
	codeTakenStatement = "42P05"
	codeLostStatement  = "26000"
	codeReadOnly       = "25006"
)

// fullPause is how long Room fails after the server has run out of space.
const fullPause = 10 * time.Second

// call runs work on a connection for at most limit, and translates its error.
func (s *Store) call(ctx context.Context, limit time.Duration, work func(context.Context, *pgx.Conn) error) error {
	return s.watchedCall(ctx, limit, func(ctx context.Context, conn *pgx.Conn, _ *time.Timer) error { return work(ctx, conn) })
}

// watchedCall is call for work that resets the watchdog as it makes progress.
func (s *Store) watchedCall(ctx context.Context, limit time.Duration, work func(context.Context, *pgx.Conn, *time.Timer) error) error {
	watched, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(s.timeout, cancel)
	defer watchdog.Stop()

	conn, err := s.pool.Acquire(watched)
	if err == nil {
		defer conn.Release()
		watchdog.Reset(limit)
		err = work(watched, conn.Conn(), watchdog)
	}
	switch {
	case err == nil:
		if s.away.CompareAndSwap(true, false) {
			s.log.Info("PostgreSQL answers again")
		}
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case watched.Err() != nil:
		return s.unreachable(errors.New("it did not answer in time"))
	}
	return s.translate(err)
}

func sqlState(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code
	}
	return ""
}

// translate keeps the database's address and words from a node's callers, and
// logs them instead.
func (s *Store) translate(err error) error {
	if _, ours := errors.AsType[*fault.Error](err); ours {
		return err
	}
	switch code := sqlState(err); {
	case code == codeConflict:
		return store.ErrConflict
	case code == codeDeadlock, code == codeLockWait:
		return fault.New(fault.Busy, "the node's database is busy; try again")
	case code == codeDamaged, code == codeBadIndex:
		s.damageLog.Do(func() {
			s.log.Error("PostgreSQL's data is damaged; check its disk", "error", err)
		})
		return store.ErrDamaged
	case code == codeDiskFull:
		if s.Room(0) == nil {
			s.log.Error("PostgreSQL's disk is full; new messages are refused", "error", err)
		}
		s.fullAt.Store(new(time.Now()))
		return fault.New(fault.Unavailable, "%w; free space on the disk of the node's database", store.ErrFull)
	case code == codeTakenStatement, code == codeLostStatement:
		return fault.New(fault.Invalid, "the node's database is behind a pooler that shares sessions; connect directly, or put the pooler in session mode")
	// No answer; a lost connection; no resources; a shutdown; a primary no more.
	case code == "", strings.HasPrefix(code, "08"), strings.HasPrefix(code, "53"), strings.HasPrefix(code, "57"), strings.HasPrefix(code, "25P"), code == codeReadOnly:
		return s.unreachable(err)
	case s.explaining.Load():
		return fault.New(fault.Invalid, "PostgreSQL refused: %w; check the URL's user, password and database, and that the user may create tables there", err)
	default:
		s.log.Error("PostgreSQL refused a request", "error", err)
		return fault.New(fault.Internal, "the node's database refused the request; the node's log says why")
	}
}

func (s *Store) unreachable(cause error) error {
	if s.explaining.Load() {
		return fault.New(fault.Unavailable, "cannot reach PostgreSQL: %w; check that it runs, and the URL's host and port", cause)
	}
	if s.away.CompareAndSwap(false, true) {
		s.log.Warn("cannot reach PostgreSQL", "error", cause)
		s.pool.Reset() // the other connections are probably dead too
	}
	return fault.New(fault.Unavailable, "the node cannot reach its database; try again")
}

// Room implements store.Store. PostgreSQL does not tell its free space, so Room
// fails only for a while after the server has run out.
func (s *Store) Room(int64) error {
	if at := s.fullAt.Load(); at != nil && time.Since(*at) < fullPause {
		return fault.New(fault.Quota, "the disk of the node's database is full, so it takes no new messages; free space there")
	}
	return nil
}
