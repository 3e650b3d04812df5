package rest

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
)

func (x *request) purge() error { return x.sweep("messages purged", x.part, (*broker.Source).Purge) }

func (x *request) resubmit() error {
	return x.sweep("dead letters resubmitted", max(x.part, broker.DeadLetters), (*broker.Source).Resubmit)
}

// sweep acts on one part of the entity, and for a topic on that part of each subscription.
func (x *request) sweep(event string, part broker.Part, act func(*broker.Source, context.Context, broker.Selection) (int, error)) error {
	limit, err := x.number("count", math.MaxInt32, 1, math.MaxInt32)
	if err != nil {
		return err
	}
	// The broker keeps milliseconds, and what came in this one counts as before.
	before := schema.Time(time.Now().Truncate(time.Millisecond).Add(time.Millisecond))
	if x.query.Has("before") {
		if err := before.UnmarshalText([]byte(x.query.Get("before"))); err != nil {
			return err
		}
	}
	subscriptions, err := x.entity.Subscriptions()
	if err != nil {
		return err
	}
	entities := []*broker.Entity{x.entity}
	for _, info := range subscriptions {
		// A token made for just this URL does not reach the subscriptions.
		if err := x.call.Allow(x.right, info.Path); err != nil {
			return err
		}
		if subscription, err := x.broker.Entity(info.Path); err == nil {
			entities = append(entities, subscription)
		}
	}
	moved := schema.Moved{Before: time.Time(before).UTC()}
	defer func() { x.admin.Record(x.call.Grant, event, x.source.String(), slog.Int("messages", moved.Messages)) }()
	for _, entity := range entities {
		count, err := act(entity.Source(part), x.r.Context(), broker.Selection{Limit: int(limit) - moved.Messages, Before: moved.Before})
		if moved.Messages += count; err != nil && (entity == x.entity || !errors.Is(err, fault.NotFound)) {
			return err
		}
		if moved.Messages >= int(limit) {
			break
		}
	}
	return gate.WriteJSON(x.w, http.StatusOK, moved)
}
