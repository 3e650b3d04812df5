// Package checkpoints is a CheckpointStore for Azure's Event Hubs SDK that keeps
// checkpoints and partition ownership in the Halfway node that has the hub, so
// that a processor needs no Blob Storage.
//
//	store, err := checkpoints.New(connectionString, nil)
//	processor, err := azeventhubs.NewProcessor(consumerClient, store, nil)
package checkpoints

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
)

var _ azeventhubs.CheckpointStore = (*Store)(nil)

// checkpoint and ownership are the node's JSON.
type checkpoint struct {
	Partition int    `json:"partition"`
	Sequence  *int64 `json:"sequenceNumber,omitempty"`
	Offset    *int64 `json:"offset,omitempty"`
}

type ownership struct {
	Partition int          `json:"partition"`
	Owner     string       `json:"owner"`
	ETag      *azcore.ETag `json:"etag,omitempty"`
	Updated   time.Time    `json:"updated,omitzero"`
}

// group is a consumer group of a hub. Its namespace only reads back: the connection string decides that.
type group struct{ namespace, hub, name string }

func (g group) ownerships(all []ownership) []azeventhubs.Ownership {
	converted := make([]azeventhubs.Ownership, len(all))
	for i, o := range all {
		converted[i] = azeventhubs.Ownership{
			FullyQualifiedNamespace: g.namespace, EventHubName: g.hub, ConsumerGroup: g.name,
			PartitionID: strconv.Itoa(o.Partition), OwnerID: o.Owner, LastModifiedTime: o.Updated, ETag: o.ETag,
		}
	}
	return converted
}

func parsePartition(id string) (int, error) {
	partition, err := strconv.Atoi(id)
	if err != nil {
		return 0, fmt.Errorf("checkpoints: %q is not a partition; take its ID from the hub's properties", id)
	}
	return partition, nil
}

// ClaimOwnership returns the claims that won. To lose one is not an error.
func (s *Store) ClaimOwnership(ctx context.Context, claims []azeventhubs.Ownership, _ *azeventhubs.ClaimOwnershipOptions) ([]azeventhubs.Ownership, error) {
	byGroup := map[group][]ownership{}
	for _, claim := range claims {
		partition, err := parsePartition(claim.PartitionID)
		if err != nil {
			return nil, err
		}
		g := group{claim.FullyQualifiedNamespace, claim.EventHubName, claim.ConsumerGroup}
		byGroup[g] = append(byGroup[g], ownership{Partition: partition, Owner: claim.OwnerID, ETag: claim.ETag})
	}
	var won []azeventhubs.Ownership
	for g, asked := range byGroup {
		granted, err := call(ctx, s, http.MethodPost, g, "ownership", asked)
		if err != nil {
			return nil, err
		}
		won = append(won, g.ownerships(granted)...)
	}
	return won, nil
}

// ListOwnership returns the partitions that a group's processors have claimed.
func (s *Store) ListOwnership(ctx context.Context, namespace, hub, consumerGroup string, _ *azeventhubs.ListOwnershipOptions) ([]azeventhubs.Ownership, error) {
	g := group{namespace, hub, consumerGroup}
	all, err := call[ownership](ctx, s, http.MethodGet, g, "ownership", nil)
	return g.ownerships(all), err
}

// ListCheckpoints returns a group's checkpoints.
func (s *Store) ListCheckpoints(ctx context.Context, namespace, hub, consumerGroup string, _ *azeventhubs.ListCheckpointsOptions) ([]azeventhubs.Checkpoint, error) {
	all, err := call[checkpoint](ctx, s, http.MethodGet, group{namespace, hub, consumerGroup}, "checkpoints", nil)
	converted := make([]azeventhubs.Checkpoint, len(all))
	for i, c := range all {
		converted[i] = azeventhubs.Checkpoint{
			FullyQualifiedNamespace: namespace, EventHubName: hub, ConsumerGroup: consumerGroup,
			PartitionID: strconv.Itoa(c.Partition), SequenceNumber: c.Sequence,
		}
		if c.Offset != nil {
			offset := strconv.FormatInt(*c.Offset, 10)
			converted[i].Offset = &offset
		}
	}
	return converted, err
}

// SetCheckpoint returns once the checkpoint is on the node's disk.
func (s *Store) SetCheckpoint(ctx context.Context, given azeventhubs.Checkpoint, _ *azeventhubs.SetCheckpointOptions) error {
	partition, err := parsePartition(given.PartitionID)
	if err != nil {
		return err
	}
	c := checkpoint{Partition: partition, Sequence: given.SequenceNumber}
	if given.Offset != nil {
		offset, err := strconv.ParseInt(*given.Offset, 10, 64)
		if err != nil {
			return fmt.Errorf("checkpoints: %q is not an offset; take it from an event of this hub", *given.Offset)
		}
		c.Offset = &offset
	}
	g := group{given.FullyQualifiedNamespace, given.EventHubName, given.ConsumerGroup}
	_, err = call(ctx, s, http.MethodPost, g, "checkpoints", []checkpoint{c})
	return err
}
