package broker

import (
	"cmp"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

// Limits of a hub that no setting changes.
const (
	MaxPartitions = 32
	MaxGroups     = 100    // consumer groups
	MaxReaders    = 1000   // of one partition, in all groups
	MaxAllReaders = 20_000 // in a namespace
	MaxProducers  = 256    // whose numbering one partition remembers
)

// EventHub is the events of an entity of the kind Hub: a log for each partition,
// from which only retention removes. Memory holds a few numbers for each
// partition and nothing for an event. The keys are:
//
//	'i' entity 'l' partition           where the log starts and ends
//	'i' entity 'g' partition group     a consumer group's checkpoint and owner, in JSON
//	'i' entity 'p' partition producer  an idempotent producer's last batch
//	'l' entity partition 'e' sequence count offset time
//	                                   a chunk: events that came in one millisecond, as frames
//	'l' entity partition axis value sequence
//	                                   a span of chunks, under its last value on each axis:
//	                                   the sequence number with which it starts
//
// So a seek reads one entry of an index and then one span, however long the log.
type EventHub struct {
	entity     *Entity // fixed, as are the next three
	partitions []partition
	ctx        context.Context // ends with the hub or its broker
	cancel     context.CancelFunc
	turn       atomic.Uint32 // spreads the events that have no key

	// Guarded by Broker.mu.
	groups map[string]*consumerGroup // by folded name
	staged *stagedChunks             // of the current group, if any
	retention
}

// partition is one log. Its first two fields are fixed, and Broker.mu guards the rest.
type partition struct {
	hub   *EventHub
	index int

	// trimmed is the end of what retention has removed. No event that remains is
	// older than its time.
	trimmed   point
	head      logEnd // with what is staged
	stored    logEnd // what readers may see
	dirty     bool
	readers   map[*Reader]struct{}
	producers map[int64]*producerState
}

// logEnd says where a log ends.
type logEnd struct {
	end        point
	lastOffset int64 // of the last event
	indexed    point // the end of the last span
	chunks     int64 // since then
}

func (s Settings) resolveHub(problem *error) Settings {
	r := Settings{
		Status: cmp.Or(s.Status, Active), Metadata: s.Metadata,
		Partitions:      within(problem, "number of partitions", cmp.Or(s.Partitions, 4), 1, MaxPartitions),
		MaxMessageBytes: within(problem, "message size in bytes", cmp.Or(s.MaxMessageBytes, 1<<20), 1<<10, MaxMessageBytes),
		Retention:       cmp.Or(s.Retention, 7*24*time.Hour), RetainBytes: s.RetainBytes,
	}
	if r.Retention < time.Second {
		*problem = fault.New(fault.Invalid, "the retention cannot be %v; choose at least 1s", r.Retention)
	}
	if r.RetainBytes != 0 {
		within(problem, "retained size in bytes", r.RetainBytes, 1<<20, 1<<50)
	}
	return r
}

func newEventHub(e *Entity) *EventHub {
	h := &EventHub{entity: e, partitions: make([]partition, e.settings.Load().Partitions), groups: map[string]*consumerGroup{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	origin := point{bySequence: -1, byOffset: -1}
	empty := logEnd{end: origin, lastOffset: -1, indexed: origin}
	for i := range h.partitions {
		h.partitions[i] = partition{
			hub: h, index: i, trimmed: origin, head: empty, stored: empty,
			readers: map[*Reader]struct{}{}, producers: map[int64]*producerState{},
		}
	}
	return h
}

// Hub returns the events of e, or fault.NotAllowed if e is of another kind.
func (e *Entity) Hub() (*EventHub, error) {
	if e.hub == nil {
		return nil, fault.New(fault.NotAllowed, "%s is a %s; only a hub has partitions and consumer groups", e.path, e.kind)
	}
	return e.hub, nil
}

func errIsHub(e *Entity) error {
	return fault.New(fault.NotAllowed, "%s is a hub, whose events are appended to its partitions and read from them; see: halfway hub tail --help", e.path)
}

// Entity returns the entity whose events h is.
func (h *EventHub) Entity() *Entity { return h.entity }

// Partitions is their number. They count from 0.
func (h *EventHub) Partitions() int { return len(h.partitions) }

// ParsePartition reads a partition's number.
func (h *EventHub) ParsePartition(text string) (int, error) {
	index, err := strconv.Atoi(text)
	if err != nil || index < 0 || index >= len(h.partitions) {
		return 0, h.errNoPartition(text)
	}
	return index, nil
}

func (h *EventHub) partition(index int) (*partition, error) {
	if index < 0 || index >= len(h.partitions) {
		return nil, h.errNoPartition(strconv.Itoa(index))
	}
	return &h.partitions[index], nil
}

func (h *EventHub) errNoPartition(text string) error {
	return fault.New(fault.Invalid, "hub %s has no partition %.20q; choose from 0 to %d", h.entity.path, text, len(h.partitions)-1)
}

// start makes h act on its entity's settings.
func (h *EventHub) start() {
	if err := h.checkRead(); err != nil {
		h.evictAll(err)
	}
	h.kept = 0
	h.armTrim()
}

// end stops all that works on h, because it or its broker has gone.
func (h *EventHub) end(err error) {
	h.evictAll(err)
	h.cancel()
	h.stopAlarm()
}

func (h *EventHub) drop() {
	e := h.entity
	e.charge(-e.charged)
	prefix := e.b.keys.numbered(nil, areaLogs, e.id)
	e.b.group.batch.DeleteRange(prefix, store.PrefixEnd(prefix))
}

// HubInfo is the state of a hub's logs and consumer groups at one moment.
type HubInfo struct {
	Partitions []PartitionInfo `json:"partitions"`
	Groups     []GroupInfo     `json:"groups"`
}

// PartitionInfo says what a partition holds.
type PartitionInfo struct {
	// First is the sequence number of the oldest event, or else of the next.
	First int64 `json:"first"`
	// Last is the last event, even if retention has removed it. Until there has
	// been one its numbers are -1 and its time is zero.
	Last  Place `json:"last"`
	Bytes int64 `json:"bytes"`
}

// Events is how many the partition holds.
func (p PartitionInfo) Events() int64 { return p.Last.Sequence + 1 - p.First }

// Place is where an event is.
type Place struct {
	Partition int       `json:"partition"`
	Sequence  int64     `json:"sequence"` // from 0, without gaps
	Offset    int64     `json:"offset"`   // the bytes before it in its partition
	Time      time.Time `json:"time"`     // never earlier than that of the event before
}

func (p *partition) info() PartitionInfo {
	end := p.stored.end
	return PartitionInfo{
		First: p.trimmed[bySequence] + 1, Bytes: end[byOffset] - p.trimmed[byOffset],
		Last: Place{p.index, end[bySequence], p.stored.lastOffset, timeOf(end[byTime])},
	}
}

// PartitionInfo describes one partition.
func (h *EventHub) PartitionInfo(index int) (info PartitionInfo, err error) {
	p, err := h.partition(index)
	if err != nil {
		return info, err
	}
	err = h.entity.stage(nil, func() error {
		info = p.info()
		return nil
	})
	return info, err
}

// describe returns h's state, and adds it up in counts.
func (h *EventHub) describe(counts *Counts) *HubInfo {
	info := &HubInfo{Groups: h.describeGroups()}
	for i := range h.partitions {
		p := h.partitions[i].info()
		info.Partitions = append(info.Partitions, p)
		counts.Active += int(p.Events())
		counts.Bytes += p.Bytes
		counts.Receivers += len(h.partitions[i].readers)
	}
	return info
}
