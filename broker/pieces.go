package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"runtime"

	"example.com/halfway/internal/store"
)

// A store makes several copies of each value and of each batch. So a large
// message is kept in pieces, most of which are committed ahead of their group.
// Until that is committed too, nothing refers to them, and their packs have
// higher numbers than any other.
const (
	pieceBytes      = 1 << 20
	piecesPerCommit = 3
	// collectBytes is how much of a large read or write may pass between two collections.
	collectBytes = 8 * piecesPerCommit * pieceBytes
)

// collect runs the garbage collector now and then as a huge message passes. By
// itself it would wait until the store's garbage was as large as all the copies
// of that message, and so double the memory taken.
func collect(passed int) {
	if passed%collectBytes == 0 && passed > 0 {
		runtime.GC()
	}
}

// piece is the key of a pack, or of its further pieces, which follow it.
func (k keyspace) piece(buf []byte, pack uint64, piece int) []byte {
	if buf = k.numbered(buf, areaPacks, pack); piece == 0 {
		return buf
	}
	return binary.BigEndian.AppendUint16(buf, uint16(piece))
}

func (g *group) putPack(keys keyspace, id uint64, data []byte) {
	if len(data) <= pieceBytes {
		g.batch.Put(g.cut(keys.piece(g.arena, id, 0)), data)
		return
	}
	for piece := 0; len(data) > 0; piece++ {
		size := min(len(data), pieceBytes)
		g.pieces = append(g.pieces, store.Op{Kind: store.OpPut, Key: g.cut(keys.piece(g.arena, id, piece)), Value: data[:size]})
		data = data[size:]
	}
}

// writeAhead commits all but the last of g's pieces, and adds those to its batch.
func (c *committer) writeAhead(ctx context.Context, g *group) error {
	pieces := g.pieces
	if len(pieces) > piecesPerCommit {
		mark := c.b.keys.area(nil, areaAhead)
		for ; len(pieces) > piecesPerCommit; pieces = pieces[piecesPerCommit:] {
			batch := store.Batch{Ops: pieces[:piecesPerCommit:piecesPerCommit]}
			batch.Put(mark, []byte{})
			collect((len(g.pieces) - len(pieces)) * pieceBytes)
			if err := c.commit(ctx, &batch); err != nil {
				return err
			}
		}
		g.batch.Delete(mark)
	}
	g.batch.Ops = append(g.batch.Ops, pieces...)
	return nil
}

// deleteStrayPieces deletes what was written ahead of a commit that never came.
func (b *Broker) deleteStrayPieces(ctx context.Context) error {
	mark := b.keys.area(nil, areaAhead)
	if _, err := b.config.Store.Get(ctx, mark); errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDamaged) {
		return nil
	} else if err != nil {
		return err
	}
	var batch store.Batch
	batch.Fence(b.epochKey, b.epoch)
	batch.DeleteRange(b.keys.piece(nil, b.lastPack+1, 0), store.PrefixEnd(b.keys.area(nil, areaPacks)))
	batch.Delete(mark)
	return b.config.Store.Commit(ctx, &batch)
}

// readPieces brings the pack of a large message into the cache.
func (c *committer) readPieces(ctx context.Context, r ref) error {
	data, start := make([]byte, 0, r.size), c.b.keys.piece(nil, r.pack.id, 0)
	err := c.b.config.Store.Scan(ctx, start, store.PrefixEnd(start), func(_, piece []byte) bool {
		data = append(data, piece...)
		collect(len(data))
		return true
	})
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return err
	}
	c.loaded(r.pack, data)
	return nil
}
