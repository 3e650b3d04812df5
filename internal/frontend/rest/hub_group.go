package rest

import (
	"bytes"
	"log/slog"
	"net/http"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/strictjson"
)

func (x hubRequest) group() string { return x.segments[1] }

func (x hubRequest) listCheckpoints() error {
	seats, err := x.hub.Seats(x.r.Context(), x.group())
	if err != nil {
		return err
	}
	checkpoints, _ := admin.SeatsOf(seats)
	return gate.WriteJSON(x.w, http.StatusOK, checkpoints)
}

func (x hubRequest) listOwnership() error {
	seats, err := x.hub.Seats(x.r.Context(), x.group())
	if err != nil {
		return err
	}
	_, owners := admin.SeatsOf(seats)
	return gate.WriteJSON(x.w, http.StatusOK, owners)
}

// readSeats reads a JSON array of something for each of some partitions.
func readSeats[T any](x hubRequest, partition func(T) *int) (items []T, err error) {
	const maxBytes = 64 << 10
	err = x.withBody("list", maxBytes, func(body, _ []byte) error {
		if err := strictjson.Decode(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))), &items); err != nil {
			return fault.New(fault.Invalid, `the body is not a usable JSON array, such as [{"partition": 0, …}]: %w`, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	seen := map[int]bool{}
	for _, item := range items {
		if partition(item) == nil || seen[*partition(item)] {
			return nil, fault.New(fault.Invalid, `every item needs a "partition", and no two the same`)
		}
		seen[*partition(item)] = true
	}
	return items, nil
}

func (x hubRequest) setCheckpoints() error {
	given, err := readSeats(x, func(c schema.Checkpoint) *int { return c.Partition })
	if err != nil {
		return err
	}
	checkpoints := make([]broker.Checkpoint, len(given))
	for i, c := range given {
		if checkpoints[i], err = x.complete(c); err != nil {
			return err
		}
	}
	if err := x.hub.SetCheckpoints(x.r.Context(), x.group(), checkpoints...); err != nil {
		return err
	}
	return x.nothing()
}

// complete finds the number that a checkpoint lacks, since some clients resume by one and some by the other.
func (x hubRequest) complete(c schema.Checkpoint) (broker.Checkpoint, error) {
	switch {
	case c.Sequence != nil && c.Offset != nil:
		return broker.Checkpoint{Partition: *c.Partition, Sequence: *c.Sequence, Offset: *c.Offset}, nil
	case c.Sequence != nil:
		return x.hub.CheckpointBefore(x.r.Context(), *c.Partition, broker.AtSequence(*c.Sequence).After())
	case c.Offset != nil:
		return x.hub.CheckpointBefore(x.r.Context(), *c.Partition, broker.AtOffset(*c.Offset).After())
	default:
		return broker.Checkpoint{}, fault.New(fault.Invalid, `a checkpoint needs the "sequenceNumber" or the "offset" of an event`)
	}
}

func (x hubRequest) claim() error {
	given, err := readSeats(x, func(o schema.Ownership) *int { return o.Partition })
	if err != nil {
		return err
	}
	claims := make([]broker.Ownership, len(given))
	for i, o := range given {
		claims[i] = broker.Ownership{Partition: *o.Partition, Owner: o.Owner, Version: o.ETag}
	}
	granted, err := x.hub.Claim(x.r.Context(), x.group(), claims...)
	if err != nil {
		return err
	}
	won := make([]schema.Ownership, len(granted))
	for i, o := range granted {
		won[i] = admin.OwnershipOf(o)
	}
	return gate.WriteJSON(x.w, http.StatusOK, won)
}

func (x hubRequest) forgetGroup() error {
	if err := x.hub.ForgetGroup(x.r.Context(), x.group()); err != nil {
		return err
	}
	x.admin.Record(x.call.Grant, "consumer group forgotten", x.path.String(), slog.String("group", x.group()))
	return x.nothing()
}
