package admin

import (
	"example.com/halfway/broker"
	"example.com/halfway/internal/frontend/rest/schema"
)

// HubStateOf returns the JSON form of a hub's state, or nil for nil.
func HubStateOf(info *broker.HubInfo) *schema.HubState {
	if info == nil {
		return nil
	}
	state := &schema.HubState{Groups: []schema.Group{}}
	for i, p := range info.Partitions {
		state.Partitions = append(state.Partitions, schema.Partition{
			ID: i, Events: p.Events(), Bytes: p.Bytes, First: p.First, Last: p.Last.Sequence, LastOffset: p.Last.Offset, LastAt: p.Last.Time,
		})
	}
	for _, g := range info.Groups {
		group := schema.Group{Name: g.Name, Readers: g.Readers, Lag: g.Lag(), Lags: g.Lags}
		group.Checkpoints, group.Ownership = SeatsOf(g.Seats)
		state.Groups = append(state.Groups, group)
	}
	return state
}

// SeatsOf returns the JSON form of what a consumer group keeps.
func SeatsOf(seats []broker.Seat) ([]schema.Checkpoint, []schema.Ownership) {
	checkpoints, owners := []schema.Checkpoint{}, []schema.Ownership{}
	for _, seat := range seats {
		if c := seat.Checkpoint; c != nil {
			checkpoints = append(checkpoints, schema.Checkpoint{Partition: &c.Partition, Sequence: &c.Sequence, Offset: &c.Offset, Updated: c.UpdatedAt})
		}
		if seat.Ownership != nil {
			owners = append(owners, OwnershipOf(*seat.Ownership))
		}
	}
	return checkpoints, owners
}

// OwnershipOf returns the JSON form of an ownership.
func OwnershipOf(o broker.Ownership) schema.Ownership {
	return schema.Ownership{Partition: &o.Partition, Owner: o.Owner, ETag: o.Version, Updated: o.UpdatedAt}
}
