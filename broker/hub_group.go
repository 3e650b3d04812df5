package broker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// DefaultGroup is the consumer group that Azure's clients use unless told otherwise.
const DefaultGroup = "$Default"

// Limits of a consumer group, in characters.
const (
	MaxGroupLen = 50
	MaxOwnerLen = 128
)

// consumerGroup exists while it has a reader, a checkpoint or an owner.
type consumerGroup struct {
	name    string // as first spelled
	seats   []Seat // by partition
	readers int
}

// Seat is what a consumer group keeps about one partition. What its fields point to never changes.
type Seat struct {
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	Ownership  *Ownership  `json:"ownership,omitempty"`
}

type savedSeat struct {
	Group string `json:"group"`
	Seat
}

// Checkpoint names the last event that a group has dealt with.
type Checkpoint struct {
	Partition int       `json:"partition"`
	Sequence  int64     `json:"sequence"`
	Offset    int64     `json:"offset"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// Ownership says which of a group's processors has a partition. The processors
// decide when one has lapsed; the hub only lets one of two rival claims win.
type Ownership struct {
	Partition int       `json:"partition"`
	Owner     string    `json:"owner"` // "" once it has been given up
	Version   string    `json:"version"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// GroupInfo says how far a consumer group has come.
type GroupInfo struct {
	Name    string `json:"name"`
	Readers int    `json:"readers"`
	Seats   []Seat `json:"seats"`
	// Lags count each partition's events after the checkpoint. Without one they
	// count those that the slowest reader has yet to get, or else all.
	Lags []int64 `json:"lags"`
}

// Lag is the sum of Lags.
func (g GroupInfo) Lag() (sum int64) {
	for _, lag := range g.Lags {
		sum += lag
	}
	return sum
}

func checkGroupName(name string) error {
	if strings.EqualFold(name, DefaultGroup) {
		return nil
	}
	if path, err := names.Parse(name); err != nil || path.Depth() != 1 || strings.Contains(name, "/") || utf8.RuneCountInString(name) > MaxGroupLen {
		return fault.New(fault.Invalid, "%.80q is not a consumer group's name; use %s, or one segment of a path with up to %d characters",
			name, DefaultGroup, MaxGroupLen)
	}
	return nil
}

// group returns a consumer group, making it if need be. The caller must then use it, or call forgetIfUnused.
func (h *EventHub) group(name string) (*consumerGroup, error) {
	if err := checkGroupName(name); err != nil {
		return nil, err
	}
	if h.groups[names.Fold(name)] == nil && len(h.groups) >= MaxGroups {
		return nil, fault.New(fault.Quota, "hub %s has its limit of %d consumer groups; remove one with: halfway hub forget", h.entity.path, MaxGroups)
	}
	return h.install(name), nil
}

func (h *EventHub) install(name string) *consumerGroup {
	if strings.EqualFold(name, DefaultGroup) {
		name = DefaultGroup
	}
	key := names.Fold(name)
	if h.groups[key] == nil {
		h.groups[key] = &consumerGroup{name: strings.Clone(name), seats: make([]Seat, len(h.partitions))}
	}
	return h.groups[key]
}

func (h *EventHub) forgetIfUnused(g *consumerGroup) {
	if g.readers == 0 && !slices.ContainsFunc(g.seats, func(s Seat) bool { return s != Seat{} }) {
		delete(h.groups, names.Fold(g.name))
	}
}

// join makes r one of a group's readers, or its only one if r has an epoch.
func (r *Reader) join(name string) error {
	p := r.partition
	g, err := p.hub.group(name)
	if err != nil {
		return err
	}
	for other := range p.readers {
		if other.group == g && other.epoch != nil && (r.epoch == nil || *r.epoch < *other.epoch) {
			return fault.New(fault.Stolen, "a reader with epoch %d has partition %d in consumer group %s; use that epoch or a higher one, or another group",
				*other.epoch, p.index, g.name)
		}
	}
	r.group = g
	g.readers++
	for other := range p.readers {
		if other.group == g && r.epoch != nil {
			other.evict(fault.New(fault.Stolen, "a new reader with epoch %d has taken partition %d in consumer group %s", *r.epoch, p.index, g.name))
		}
	}
	return nil
}

// changeGroup runs change on a group, and waits for the commit.
func (h *EventHub) changeGroup(ctx context.Context, name string, change func(*consumerGroup) error) error {
	return h.entity.apply(ctx, func() error {
		if h.entity.b.congested() {
			return errCongested()
		}
		g, err := h.group(name)
		if err != nil {
			return err
		}
		defer h.forgetIfUnused(g)
		return change(g)
	})
}

func (h *EventHub) saveSeat(g *consumerGroup, index int) {
	b := h.entity.b
	key := append(h.partitions[index].recordKey(nil, recordGroup), names.Fold(g.name)...)
	if g.seats[index] == (Seat{}) {
		b.group.batch.Delete(key)
		return
	}
	value, _ := json.Marshal(savedSeat{g.name, g.seats[index]}) // no field can fail
	b.group.batch.Put(key, value)
	b.weigh(len(key) + len(value))
}

// Seats returns, by partition, what is on disk for a consumer group.
func (h *EventHub) Seats(ctx context.Context, group string) ([]Seat, error) {
	seats := make([]Seat, len(h.partitions))
	err := h.entity.apply(ctx, func() error {
		if g := h.groups[names.Fold(group)]; g != nil {
			copy(seats, g.seats)
		}
		return checkGroupName(group)
	})
	return seats, err
}

// SetCheckpoints stores all of the checkpoints or none. They may move back.
func (h *EventHub) SetCheckpoints(ctx context.Context, group string, checkpoints ...Checkpoint) error {
	return h.changeGroup(ctx, group, func(g *consumerGroup) error {
		for _, c := range checkpoints {
			if err := h.checkCheckpoint(c); err != nil {
				return err
			}
		}
		for _, c := range checkpoints {
			c.UpdatedAt = timeOf(h.entity.b.now)
			g.seats[c.Partition].Checkpoint = &c
			h.saveSeat(g, c.Partition)
		}
		return nil
	})
}

func (h *EventHub) checkCheckpoint(c Checkpoint) error {
	p, err := h.partition(c.Partition)
	if err != nil {
		return err
	}
	if min(c.Sequence, c.Offset) < -1 {
		return fault.New(fault.Invalid, "a checkpoint cannot be negative; use -1 for one before the first event")
	}
	if err := p.checkReached(AtSequence(c.Sequence).After()); err != nil {
		return err
	}
	return p.checkReached(AtOffset(c.Offset).After())
}

// CheckpointBefore returns the checkpoint from which a group would go on at a position.
func (h *EventHub) CheckpointBefore(ctx context.Context, index int, at Position) (Checkpoint, error) {
	r, err := h.Open(ReadOptions{Partition: index, From: at})
	if err != nil {
		return Checkpoint{}, err
	}
	defer r.Close()
	c := Checkpoint{Partition: index}
	read, err := r.Read(ctx, 1, func(e *Event) bool {
		c.Sequence, c.Offset = e.Sequence-1, e.Offset-1
		return false
	})
	if r.counted = 0; read == 0 {
		c.Sequence, c.Offset = r.last.Sequence, r.last.Offset
	}
	return c, err
}

// Claim grants each claim whose Version is that of the partition's ownership,
// or "" if it has none, and returns those with their new versions.
func (h *EventHub) Claim(ctx context.Context, group string, claims ...Ownership) (granted []Ownership, _ error) {
	for _, claim := range claims {
		if _, err := h.partition(claim.Partition); err != nil {
			return nil, err
		}
		if utf8.RuneCountInString(claim.Owner) > MaxOwnerLen {
			return nil, fault.New(fault.Invalid, "the owner's name is longer than %d characters; shorten it", MaxOwnerLen)
		}
	}
	err := h.changeGroup(ctx, group, func(g *consumerGroup) error {
		for _, claim := range claims {
			seat := &g.seats[claim.Partition]
			if held := seat.Ownership; held == nil && claim.Version == "" || held != nil && claim.Version == held.Version {
				claim.Version, claim.UpdatedAt = rand.Text(), timeOf(h.entity.b.now)
				seat.Ownership, granted = &claim, append(granted, claim)
				h.saveSeat(g, claim.Partition)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return granted, nil
}

// ForgetGroup deletes a consumer group's checkpoints and owners. Its readers go on.
func (h *EventHub) ForgetGroup(ctx context.Context, name string) error {
	return h.entity.apply(ctx, func() error {
		g := h.groups[names.Fold(name)]
		if g == nil {
			return fault.New(fault.NotFound, "hub %s has no consumer group %.80q; see: halfway hub show", h.entity.path, name)
		}
		clear(g.seats)
		for index := range g.seats {
			h.saveSeat(g, index)
		}
		h.forgetIfUnused(g)
		return nil
	})
}

func (h *EventHub) describeGroups() (infos []GroupInfo) {
	lags := map[*consumerGroup][]int64{}
	for _, key := range slices.Sorted(maps.Keys(h.groups)) {
		g := h.groups[key]
		lags[g] = make([]int64, len(h.partitions))
		infos = append(infos, GroupInfo{Name: g.name, Readers: g.readers, Seats: slices.Clone(g.seats), Lags: lags[g]})
	}
	slowest := map[*consumerGroup]int64{}
	for i := range h.partitions {
		p := &h.partitions[i]
		clear(slowest)
		for r := range p.readers {
			if reached, seen := slowest[r.group]; !seen || r.reached < reached {
				slowest[r.group] = r.reached
			}
		}
		for g, lag := range lags {
			next := slowest[g]
			if c := g.seats[i].Checkpoint; c != nil {
				next = c.Sequence + 1
			}
			lag[i] = p.stored.end[bySequence] + 1 - max(next, p.trimmed[bySequence]+1)
		}
	}
	return infos
}
