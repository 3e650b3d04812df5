package broker

import (
	"cmp"
	"context"
	"encoding/binary"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// AnyPartition, in a Batch, leaves the choice to the hub.
const AnyPartition = -1

// Batch is events to append, all or none.
type Batch struct {
	// Partition takes all of the events. With AnyPartition each goes where its
	// key says, and those without one go together to the partition whose turn it is.
	Partition int
	Events    []*message.Message
	// Producer, if set, has numbered the events from its Next, so that a batch
	// that it sends twice is stored once. It needs a Partition.
	Producer *Producer
}

// stagedChunks are those that one commit adds to a hub, by partition.
type stagedChunks struct {
	chunks [][]chunk
	ends   []logEnd
}

// encodedBatch is the frames of a Batch, in runs that each go to one partition.
type encodedBatch struct {
	runs  []encodedRun
	bytes int
	count int
}

type encodedRun struct {
	partition *partition
	frames    []byte
}

// Append returns, once the events are on disk, the place of the first. They are
// copied, and are not changed. A batch that its producer had sent already has no place.
func (h *EventHub) Append(ctx context.Context, batch Batch) (first Place, err error) {
	done := make(chan error, 1)
	if err := h.append(func(err error) { done <- err }, batch, &first); err != nil {
		return first, err
	}
	return first, await(ctx, done)
}

// AppendAsync is to Append as Entity.SendAsync is to Send.
func (h *EventHub) AppendAsync(done func(error), batch Batch) error {
	return h.append(done, batch, new(Place))
}

func (h *EventHub) append(done func(error), batch Batch, first *Place) error {
	encoded, err := h.encode(batch)
	if err != nil {
		return err
	}
	numbered, err := numberBatch(batch, &encoded)
	if err != nil {
		return err
	}
	e := h.entity
	return e.stage(done, func() error {
		if err := cmp.Or(e.checkSend(), h.checkRoom(encoded.bytes), e.checkStore(int64(encoded.bytes))); err != nil || encoded.count == 0 {
			return err
		}
		if numbered != nil {
			if fresh, err := encoded.runs[0].partition.admit(numbered); !fresh {
				return err
			}
		}
		*first = h.stage(&encoded)
		return nil
	})
}

func (h *EventHub) checkRoom(bytes int) error {
	b := h.entity.b
	if limit := b.config.Limits.StorageBytes; limit > 0 && b.usage.StorageBytes+int64(bytes) > limit {
		return fault.New(fault.Quota, "the namespace holds its limit of %d bytes; shorten the retention of its hubs, or receive messages", limit)
	}
	return nil
}

// encode does all the work of an append that needs no lock.
func (h *EventHub) encode(batch Batch) (encoded encodedBatch, err error) {
	if batch.Partition != AnyPartition {
		if _, err := h.partition(batch.Partition); err != nil {
			return encoded, err
		}
	}
	var sizes [MaxPartitions]int
	type route struct{ partition, size int }
	routes := make([]route, len(batch.Events))
	router := router{hub: h, fixed: batch.Partition, keyless: AnyPartition}
	for i, m := range batch.Events {
		r := route{router.choose(m), m.Size()}
		if err := h.checkEvent(m, r.size); err != nil {
			return encoded, err
		}
		routes[i] = r
		sizes[r.partition] += frameHeader + r.size
		encoded.bytes += frameHeader + r.size
	}
	if encoded.count = len(routes); encoded.bytes > MaxSendBytes {
		return encoded, fault.New(fault.TooLarge, "the batch has more than %d bytes; send fewer events at once", MaxSendBytes)
	}
	var runOf [MaxPartitions]int // from 1
	for i, r := range routes {
		if runOf[r.partition] == 0 {
			encoded.runs = append(encoded.runs, encodedRun{&h.partitions[r.partition], make([]byte, 0, sizes[r.partition])})
			runOf[r.partition] = len(encoded.runs)
		}
		run := &encoded.runs[runOf[r.partition]-1]
		run.frames = appendFrame(run.frames, batch.Events[i], r.size)
	}
	return encoded, nil
}

func (h *EventHub) checkEvent(m *message.Message, size int) error {
	e := h.entity
	switch {
	case int64(len(m.Body)) > e.MaxBodyBytes():
		return e.errBodyTooLarge("event", len(m.Body))
	case size-len(m.Body) > MaxHeaderBytes:
		return errHeaderTooLarge()
	case tooLong(m.PartitionKey):
		return fault.New(fault.Invalid, "the partition key is longer than %d characters; shorten it", MaxIDLength)
	case !m.ScheduledAt.IsZero() && m.ScheduledAt.After(time.Now()):
		return fault.New(fault.NotAllowed, "%s is a hub, which cannot hold an event back; schedule it in a queue or a topic", e.path)
	}
	return nil
}

// stage adds the events to their logs, and returns the place of the first.
func (h *EventHub) stage(encoded *encodedBatch) (first Place) {
	e := h.entity
	if h.staged == nil {
		staged := &stagedChunks{make([][]chunk, len(h.partitions)), make([]logEnd, len(h.partitions))}
		h.staged = staged
		// Before any sender's callback, so that what is acknowledged can be read.
		e.b.after(func(err error) { h.publish(staged, err) })
	}
	for i, run := range encoded.runs {
		p := run.partition
		at := max(e.b.now, p.head.end[byTime])
		if i == 0 {
			first = Place{p.index, p.head.end[bySequence] + 1, p.head.end[byOffset] + 1, timeOf(at)}
		}
		p.add(run.frames, at)
	}
	const keyBytes = 512 // more than the keys and records of a run
	e.b.weigh(encoded.bytes + keyBytes*len(encoded.runs))
	e.charge(int64(encoded.bytes))
	e.counters.Sent += uint64(encoded.count)
	e.noteAccess()
	e.saveCounter()
	return first
}

// add cuts frames, which it keeps, into chunks.
func (p *partition) add(frames []byte, at int64) {
	if p.trimmed[bySequence] == p.head.end[bySequence] {
		p.trimmed[byTime] = at
	}
	staged := &p.hub.staged.chunks[p.index]
	for len(frames) > 0 {
		c := chunk{sequence: p.head.end[bySequence] + 1, offset: p.head.end[byOffset] + 1, time: at}
		length := 0
		for length < len(frames) {
			size := frameHeader + int(binary.BigEndian.Uint32(frames[length:]))
			if length > 0 && length+size > chunkBytes {
				break
			}
			p.head.lastOffset = c.offset + int64(length)
			c.count, length = c.count+1, length+size
		}
		c.frames, frames = frames[:length:length], frames[length:]
		p.head.end = c.end()
		if last := len(*staged) - 1; last >= 0 && (*staged)[last].time == at && len((*staged)[last].frames)+length <= chunkBytes/4 {
			open := &(*staged)[last]
			open.count, open.frames = open.count+c.count, append(open.frames, c.frames...)
		} else {
			*staged = append(*staged, c)
		}
	}
	p.dirty = true
}

// publish lets readers see what has been committed.
func (h *EventHub) publish(staged *stagedChunks, err error) {
	if err != nil || h.entity.enter() != nil {
		return
	}
	defer h.entity.b.leave()
	for i, chunks := range staged.chunks {
		if len(chunks) == 0 {
			continue
		}
		p := &h.partitions[i]
		p.stored = staged.ends[i]
		for r := range p.readers {
			r.offer(chunks)
		}
	}
	h.armTrim()
}
