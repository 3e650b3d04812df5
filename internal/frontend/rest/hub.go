package rest

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
)

// hubRequest is an operation on a hub being answered.
type hubRequest struct {
	*request
	hub *broker.EventHub
}

// hubRoutes lists all that a hub answers.
func hubRoutes() []route {
	const get, post = http.MethodGet, http.MethodPost
	var all []route
	add := func(right keys.Rights, method string, serve func(hubRequest) error, pattern ...string) {
		all = append(all, route{method: method, pattern: pattern, right: right, forHubs: true, serve: func(x *request) error {
			hub, err := x.entity.Hub()
			if err != nil {
				return err
			}
			return serve(hubRequest{x, hub})
		}})
	}
	add(keys.Send, post, hubRequest.send, "partitions", "*", "messages")
	add(keys.Listen, get, hubRequest.read, "partitions", "*", "messages")
	add(keys.Listen, get, hubRequest.listPartitions, "partitions")
	add(keys.Listen, get, hubRequest.listCheckpoints, "consumergroups", "*", "checkpoints")
	add(keys.Listen, post, hubRequest.setCheckpoints, "consumergroups", "*", "checkpoints")
	add(keys.Listen, get, hubRequest.listOwnership, "consumergroups", "*", "ownership")
	add(keys.Listen, post, hubRequest.claim, "consumergroups", "*", "ownership")
	add(keys.Manage, http.MethodDelete, hubRequest.forgetGroup, "consumergroups", "*")
	return all
}

func errHubHasNoQueue(x *request) error {
	return fault.New(fault.NotAllowed, "%s is a hub, whose events stay until its retention ends; read them with: halfway hub tail %[1]s, "+
		"or from /%[1]s/partitions/N/messages", x.path)
}

func (x hubRequest) listPartitions() error {
	info, err := x.entity.Info()
	if err != nil {
		return err
	}
	return gate.WriteJSON(x.w, http.StatusOK, admin.HubStateOf(info.Hub).Partitions)
}

// appendEvents answers with the place of the first event.
func (x hubRequest) appendEvents(events []*message.Message) (err error) {
	batch := broker.Batch{Partition: broker.AnyPartition, Events: events}
	if len(x.segments) > 1 {
		if batch.Partition, err = x.hub.ParsePartition(x.segments[1]); err != nil {
			return err
		}
	}
	first, err := x.hub.Append(x.r.Context(), batch)
	if err != nil {
		return err
	}
	place, _ := json.Marshal(schema.PlaceOf(first.Partition, first.Sequence, first.Offset, first.Time)) // its types cannot fail
	x.w.Header()[schema.BrokerPropertiesHeader] = []string{string(place)}
	x.w.WriteHeader(http.StatusCreated)
	return nil
}

// position reads where a read starts.
func (x hubRequest) position() (broker.Position, error) {
	from := x.query.Get("from")
	if x.query.Has("offset") {
		if from != "" {
			return broker.Position{}, fault.New(fault.Invalid, "from and offset both say where to start; give one")
		}
		offset, err := x.number("offset", 0, 0, math.MaxInt64)
		return broker.AtOffset(offset), err
	}
	var at schema.Time
	switch sequence, err := strconv.ParseUint(from, 10, 63); {
	case from == "" || from == "start":
		return broker.Position{}, nil
	case from == "end":
		return broker.AtEnd(), nil
	case err == nil:
		return broker.AtSequence(int64(sequence)), nil
	case at.UnmarshalText([]byte(from)) == nil:
		return broker.AtTime(time.Time(at)), nil
	default:
		return broker.Position{}, fault.New(fault.Invalid,
			"from=%.40s is not usable; give start, end, a sequence number or a time like 2030-01-31T08:00:00Z", from)
	}
}

func (x hubRequest) read() (err error) {
	var options broker.ReadOptions
	if options.Partition, err = x.hub.ParsePartition(x.segments[1]); err != nil {
		return err
	}
	if options.From, err = x.position(); err != nil {
		return err
	}
	count, err := x.number("count", 100, 1, schema.MaxEventCount)
	if err != nil {
		return err
	}
	p, err := x.startReading()
	if err != nil {
		return err
	}
	defer p.stop()
	reader, err := x.hub.Open(options)
	if err != nil {
		return err
	}
	defer reader.Close()
	events, size, err := collect(p, reader, options.Partition, int(count))
	if err != nil {
		return err
	}
	if x.w.Header().Set(schema.NextHeader, strconv.FormatInt(reader.Next(), 10)); len(events) == 0 {
		return x.nothingCame(p)
	}
	const copies = 3 // the bodies, their text and the JSON
	defer x.tenant.answer(x.w, copies*int64(size))()
	return gate.WriteJSON(x.w, http.StatusOK, events)
}

// collect returns the events that are there, and their size, or else waits for the first.
func collect(p poll, reader *broker.Reader, partition, count int) (events []schema.Event, size int, _ error) {
	timeout := time.NewTimer(p.wait)
	defer timeout.Stop()
	for len(events) < count && size < schema.MaxEventBytes {
		read, err := reader.Read(p.ctx, count-len(events), func(e *broker.Event) bool {
			event := schema.EventOf(e.Clone(), schema.PlaceOf(partition, e.Sequence, e.Offset, e.EnqueuedAt))
			event.SetBody(plainBody(&e.Message))
			events, size = append(events, event), size+e.Size()
			return size < schema.MaxEventBytes
		})
		if err != nil || read == 0 && len(events) > 0 {
			return events, size, err
		} else if read > 0 {
			continue
		}
		select {
		case <-reader.Changed():
		case <-timeout.C:
			return nil, 0, nil
		case <-p.ctx.Done():
			return nil, 0, context.Cause(p.ctx)
		}
	}
	return events, size, nil
}
