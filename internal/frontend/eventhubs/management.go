package eventhubs

import (
	"context"
	"strconv"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/frontend/servicebus"
)

// Manage implements servicebus.Service. Senders and readers alike need to know the partitions.
func (s Service) Manage(_ context.Context, c *servicebus.Client, r *servicebus.Request) error {
	if err := c.Allow(0, r.Address); err != nil {
		return err
	}
	hub, _, err := s.find(c, r.Address)
	if err != nil {
		return err
	}
	entries := r.Reply.Map()
	defer r.Reply.End(entries)
	entry := func(key string) *codec.Writer {
		r.Reply.String(key)
		return &r.Reply
	}
	subject := r.Properties.Get("type").Text()
	entry("name").String(hub.Entity().Path().String())
	entry("type").String(subject)
	switch {
	case r.Operation == "READ" && subject == "com.microsoft:eventhub":
		return describeHub(entry, hub)
	case r.Operation == "READ" && subject == "com.microsoft:partition":
		return describePartition(entry, hub, r.Properties.Get("partition").Text())
	default:
		return amqp.Errorf(amqp.NotImplemented, "%s is a hub, and has no operation %.60q; use an Event Hubs client", hub.Entity().Path(), r.Operation)
	}
}

// entryWriter begins an entry of a map, whose value the caller writes.
type entryWriter func(key string) *codec.Writer

func describeHub(entry entryWriter, hub *broker.EventHub) error {
	info, err := hub.Entity().Info()
	ids := make([]string, hub.Partitions())
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	entry("created_at").Timestamp(info.CreatedAt)
	entry("partition_count").Int(int32(len(ids)))
	entry("partition_ids").Strings(ids)
	entry("georeplication_factor").Int(1)
	return err
}

func describePartition(entry entryWriter, hub *broker.EventHub, id string) error {
	index, err := parsePartition(hub, id)
	if err != nil {
		return err
	}
	info, err := hub.PartitionInfo(index)
	entry("partition").String(id)
	entry("begin_sequence_number").Long(min(info.First, info.Last.Sequence)) // as on Azure, -1 before the first event
	entry("is_partition_empty").Bool(info.Events() == 0)
	describeLast(entry, info.Last)
	return err
}

func describeLast(entry entryWriter, last broker.Place) {
	if last.Time.IsZero() {
		last.Time = time.UnixMilli(0)
	}
	entry("last_enqueued_sequence_number").Long(last.Sequence)
	entry("last_enqueued_offset").String(strconv.FormatInt(last.Offset, 10))
	entry("last_enqueued_time_utc").Timestamp(last.Time)
}
