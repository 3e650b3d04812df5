package pgstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

const (
	// lockSlots bounds the advisory locks of one commit, which the server keeps in a
	// small table. All releases must map a key to the same slot.
	lockSlots = 1024

	deadlockRetries = 3

	// A commit gets more time for its size, and for a range, whose size is unknown.
	timePerMiB   = 200 * time.Millisecond
	timePerOp    = 100 * time.Microsecond
	timeForRange = 5 * time.Minute
)

// Commit implements store.Store, in one round trip.
func (s *Store) Commit(ctx context.Context, batch *store.Batch) error {
	if err := batch.Validate(); err != nil {
		return err
	}
	c, w := arrangeConditions(batch.Conditions), arrangeWrites(batch.Ops)
	limit := s.timeout + time.Duration(batch.Size()>>20)*timePerMiB + time.Duration(len(batch.Ops))*timePerOp
	err := s.commit(ctx, c, w, limit)
	if !errors.Is(err, store.ErrDamaged) {
		return err
	}
	if w, err = s.spareDamage(ctx, w); err != nil {
		return err
	}
	return s.commit(ctx, c, w, limit)
}

func (s *Store) commit(ctx context.Context, c conditionColumns, w writeColumns, limit time.Duration) error {
	arguments := [][]byte{
		array(pgtype.ByteaOID, c.keys), array(pgtype.ByteaOID, c.values), array(pgtype.BoolOID, c.shared), array(pgtype.Int4OID, c.slots),
		array(pgtype.ByteaOID, w.rangeStarts), array(pgtype.ByteaOID, w.rangeEnds),
		array(pgtype.ByteaOID, w.deletedKeys),
		array(pgtype.ByteaOID, w.putKeys), array(pgtype.ByteaOID, w.putValues),
	}
	return s.watchedCall(ctx, limit, func(ctx context.Context, conn *pgx.Conn, watchdog *time.Timer) error {
		if len(w.rangeStarts) > 0 {
			defer s.extendWhileBusy(ctx, watchdog, limit)()
		}
		const name = "halfway_commit" // prepared once for each connection
		if _, err := conn.Prepare(ctx, name, `CALL halfway_commit($1, $2, $3, $4, $5, $6, $7, $8, $9)`); err != nil {
			return err
		}
		for attempt := 0; ; attempt++ {
			_, err := conn.PgConn().ExecPrepared(ctx, name, arguments, []int16{pgx.BinaryFormatCode}, nil).Close()
			if conn.PgConn().CustomData()[unconfirmed] != nil {
				delete(conn.PgConn().CustomData(), unconfirmed)
				return fault.New(fault.Unavailable, "the standby of the node's database has not confirmed a write; try again")
			}
			if sqlState(err) != codeDeadlock || attempt == deadlockRetries {
				return err
			}
		}
	})
}

// unconfirmed marks a connection whose commit may be on the primary alone.
const unconfirmed = "halfway unconfirmed"

// noteUnconfirmed hears that a wait for the synchronous standby was cancelled.
// PostgreSQL then only warns, and reports the commit as a success.
func noteUnconfirmed(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[unconfirmed] = true
	}
}

// extendWhileBusy gives a commit more time for as long as the server is seen at work
// on one as old. A fixed allowance would also be spent on a connection that is dead.
// It does not go by the server's process id, which a pooler hides.
func (s *Store) extendWhileBusy(ctx context.Context, watchdog *time.Timer, limit time.Duration) (stop func()) {
	const query = `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND state = 'active'
		AND query LIKE 'CALL halfway_commit%' AND wait_event IS DISTINCT FROM 'ClientRead' AND query_start < now() - $1::interval)`
	ctx, cancel := context.WithTimeout(ctx, timeForRange)
	var watching sync.WaitGroup
	watching.Go(func() {
		for began := time.Now(); ; {
			select {
			case <-time.After(s.timeout / 3):
			case <-ctx.Done():
				return
			}
			var busy bool
			if s.pool.QueryRow(ctx, query, time.Since(began)/2).Scan(&busy) == nil && busy {
				watchdog.Reset(limit)
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// array encodes a one-dimensional array in PostgreSQL's binary form. A nil element
// is NULL, and so is an array of none. pgx would copy the values several times over.
func array(elementType uint32, elements [][]byte) []byte {
	if len(elements) == 0 {
		return nil
	}
	const dimensions, mayHaveNulls, lowerBound, null = 1, 1, 1, math.MaxUint32
	header := []uint32{dimensions, mayHaveNulls, elementType, uint32(len(elements)), lowerBound}
	size := 4 * (len(header) + len(elements))
	for _, element := range elements {
		size += len(element)
	}
	encoded := make([]byte, 0, size)
	for _, field := range header {
		encoded = binary.BigEndian.AppendUint32(encoded, field)
	}
	for _, element := range elements {
		length := uint32(len(element))
		if element == nil {
			length = null
		}
		encoded = append(binary.BigEndian.AppendUint32(encoded, length), element...)
	}
	return encoded
}

type conditionColumns struct{ keys, values, shared, slots [][]byte }

// arrangeConditions orders conditions so that all commits take their locks in the
// same order, and none has to strengthen one that it holds.
func arrangeConditions(conditions []store.Condition) (c conditionColumns) {
	slot := func(condition store.Condition) uint32 { return crc32.ChecksumIEEE(condition.Key) % lockSlots }
	shared := func(condition store.Condition) byte {
		if condition.Shared {
			return 1
		}
		return 0
	}
	inLockOrder := func(a, b store.Condition) int {
		return cmp.Or(cmp.Compare(slot(a), slot(b)), cmp.Compare(shared(a), shared(b)))
	}
	for _, condition := range slices.SortedFunc(slices.Values(conditions), inLockOrder) {
		c.keys, c.values = append(c.keys, condition.Key), append(c.values, condition.Value)
		c.shared = append(c.shared, []byte{shared(condition)})
		c.slots = append(c.slots, binary.BigEndian.AppendUint32(nil, slot(condition)))
	}
	return c
}

type writeColumns struct {
	rangeStarts, rangeEnds, deletedKeys, putKeys, putValues [][]byte
}

// arrangeWrites turns ops, which take effect in order, into what has the same effect
// when ranges are deleted first and each key is then written once, in key order.
func arrangeWrites(ops []store.Op) (w writeColumns) {
	points := make([]int, 0, len(ops)) // indexes of ops; by key, the latest first
	for i, op := range ops {
		if op.Kind != store.OpDeleteRange {
			points = append(points, i)
		}
	}
	slices.SortFunc(points, func(a, b int) int { return cmp.Or(bytes.Compare(ops[a].Key, ops[b].Key), b-a) })
	points = slices.CompactFunc(points, func(a, b int) bool { return bytes.Equal(ops[a].Key, ops[b].Key) })

	undone := make([]bool, len(ops))
	for i, op := range ops {
		if op.Kind != store.OpDeleteRange {
			continue
		}
		end := store.Bound(op.Value)
		w.rangeStarts, w.rangeEnds = append(w.rangeStarts, notNull(op.Key)), append(w.rangeEnds, end)
		first, _ := slices.BinarySearchFunc(points, op.Key, func(point int, key []byte) int { return bytes.Compare(ops[point].Key, key) })
		for _, point := range points[first:] {
			if bytes.Compare(ops[point].Key, end) >= 0 {
				break
			}
			undone[point] = undone[point] || point < i
		}
	}

	for _, point := range points {
		switch op := ops[point]; {
		case undone[point]:
		case op.Kind == store.OpDelete:
			w.deletedKeys = append(w.deletedKeys, op.Key)
		default:
			w.putKeys, w.putValues = append(w.putKeys, op.Key), append(w.putValues, notNull(op.Value))
		}
	}
	return w
}

// notNull keeps a nil slice from being sent as NULL.
func notNull(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
