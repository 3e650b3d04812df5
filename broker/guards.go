package broker

import (
	"context"
	"errors"

	"example.com/halfway/internal/fault"
)

// DeleteIfEmpty is Delete, unless e holds messages or subscriptions at that instant.
func (e *Entity) DeleteIfEmpty(ctx context.Context) error {
	err := e.deleteIf(ctx, func() bool {
		counts := e.info().Counts
		return counts.Total()+counts.Subscriptions == 0 && counts.Bytes == 0
	})
	if errors.Is(err, errStillWanted) {
		return fault.New(fault.Conflict, "%s is not empty, so it was kept; to delete it with all that it holds, pass --yes", e.path)
	}
	return err
}

// SetBudget changes Limits.Entities and Limits.StorageBytes.
func (b *Broker) SetBudget(entities int, storageBytes int64) {
	if b.enter() == nil {
		b.config.Limits.Entities, b.config.Limits.StorageBytes = entities, storageBytes
		b.leave()
	}
}
