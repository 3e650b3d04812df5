package broker

import (
	"context"
	"errors"

	"example.com/halfway/internal/fault"
)

// Delete removes e with its messages, and a topic with its subscriptions.
func (e *Entity) Delete(ctx context.Context) error {
	return e.deleteIf(ctx, func() bool { return true })
}

// DeleteIfEmpty is Delete, unless e holds messages or subscriptions at that instant.
func (e *Entity) DeleteIfEmpty(ctx context.Context) error {
	err := e.deleteIf(ctx, func() bool {
		counts := e.info().Counts
		return counts.Total()+counts.Subscriptions == 0 && counts.Bytes == 0 && !e.damaged
	})
	if errors.Is(err, errStillWanted) {
		return fault.New(fault.Conflict, "%s is not empty, so it was kept; to delete it with all that it holds, pass --yes", e.path)
	}
	return err
}

var errStillWanted = errors.New("the entity is in use again")

func (e *Entity) deleteIf(ctx context.Context, unwanted func() bool) error {
	b := e.b
	var left []*remains
	defer func() { b.clearAway(left) }() // last, so that it holds up no other deletion or creation
	// Once begun, a deletion is seen through, or the name would stay claimed.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*commitTimeout)
	defer cancel()
	defer b.lockName(e.path, e.kind)()
	done := make(chan error, 1)
	unlock := e.lockRoutes()
	err := e.stageWith(e.enterAnyway, func(err error) { done <- err }, func() error {
		if !unwanted() {
			return errStillWanted
		}
		if left = e.drop(nil); e.damaged && e.topic != nil {
			e.topic.resume()
		}
		return nil
	})
	unlock()
	if err == nil {
		err = await(ctx, done)
	}
	if err != nil || e.topic != nil || b.config.Names == nil {
		return err
	}
	return b.config.Names.Release(ctx, e.path)
}

// drop deletes e, and appends to left what is still to be cleared away.
func (e *Entity) drop(left []*remains) []*remains {
	b := e.b
	for _, subscription := range e.subscriptions {
		left = subscription.drop(left)
	}
	e.end(errNoEntity(e.path))
	if r := e.abandon(); r != nil {
		left = append(left, r)
	}
	e.deleted = true
	for _, rule := range e.rules {
		e.unindexRule(rule)
	}
	e.charge(-int64(e.duplicates.order.len()) * duplicateCost)
	e.duplicates, e.deadlines = duplicates{}, nil
	if e.hub != nil {
		e.hub.drop()
	}
	if e.topic != nil {
		delete(e.topic.subscriptions, e.id)
	}
	delete(b.entities, e.path.Key())
	e.countInTree(-1)
	b.deleteRecords(areaDefinitions, e.id)
	return left
}

// end stops everything that waits on e, because it or its broker has gone.
func (e *Entity) end(err error) {
	for part := range e.sources {
		e.sources[part].evict(err)
		e.sources[part].stopForwarding()
	}
	if e.hub != nil {
		e.hub.end(err)
	}
	e.wakeSenders()
	e.stopAlarm()
}
