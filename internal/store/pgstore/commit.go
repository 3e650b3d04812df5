package pgstore

import (
	"bytes"
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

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
	if len(w.rangeStarts) > 0 {
		limit += timeForRange
	}
	return s.call(ctx, limit, func(ctx context.Context, conn *pgx.Conn) error {
		for attempt := 0; ; attempt++ {
			_, err := conn.Exec(ctx, `CALL halfway_commit($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
				c.keys, c.values, c.shared, c.slots, w.rangeStarts, w.rangeEnds, w.deletedKeys, w.putKeys, w.putValues)
			if sqlState(err) != codeDeadlock || attempt == deadlockRetries {
				return err
			}
		}
	})
}

type conditionColumns struct {
	keys, values [][]byte
	shared       []bool
	slots        []int32
}

// arrangeConditions orders conditions so that all commits take their locks in the
// same order, and none has to strengthen one that it holds.
func arrangeConditions(conditions []store.Condition) (c conditionColumns) {
	slot := func(condition store.Condition) int32 { return int32(crc32.ChecksumIEEE(condition.Key) % lockSlots) }
	rank := func(condition store.Condition) int32 {
		if condition.Shared {
			return 2*slot(condition) + 1
		}
		return 2 * slot(condition)
	}
	for _, condition := range slices.SortedFunc(slices.Values(conditions), func(a, b store.Condition) int { return cmp.Compare(rank(a), rank(b)) }) {
		c.keys, c.values = append(c.keys, condition.Key), append(c.values, condition.Value)
		c.shared, c.slots = append(c.shared, condition.Shared), append(c.slots, slot(condition))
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

// notNull keeps pgx from sending a nil slice as NULL.
func notNull(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
