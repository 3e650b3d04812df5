package checkpoints_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"example.com/halfway/checkpoints"
)

const (
	hub   = "plant/télémétrie"
	group = azeventhubs.DefaultConsumerGroup
)

func TestStoreKeepsItsContract(t *testing.T) {
	t.Parallel()
	n, ctx := startNode(t), t.Context()
	n.run("hub create " + hub + " --partitions 1")
	n.run("send " + hub + " first")
	listen := n.key("listen", hub)
	store := must(checkpoints.New(listen, &checkpoints.Options{TLSConfig: n.tls}))

	claim := []azeventhubs.Ownership{{FullyQualifiedNamespace: "here", EventHubName: hub, ConsumerGroup: group, PartitionID: "0", OwnerID: "ann"}}
	won := must(store.ClaimOwnership(ctx, claim, nil))
	if lost := must(store.ClaimOwnership(ctx, claim, nil)); len(won) != 1 || len(lost) != 0 || time.Since(won[0].LastModifiedTime) > time.Minute {
		t.Fatalf("two first claims gave %+v and %+v", won, lost)
	}
	if renewed := must(store.ClaimOwnership(ctx, must(store.ListOwnership(ctx, "here", hub, group, nil)), nil)); len(renewed) != 1 || *renewed[0].ETag == *won[0].ETag {
		t.Errorf("a renewal gave %+v", renewed)
	}

	checkpoint := azeventhubs.Checkpoint{EventHubName: hub, ConsumerGroup: group, PartitionID: "0", SequenceNumber: new(int64)}
	must(0, store.SetCheckpoint(ctx, checkpoint, nil))
	if all := must(store.ListCheckpoints(ctx, "here", hub, group, nil)); len(all) != 1 || *all[0].SequenceNumber != 0 || *all[0].Offset != "0" {
		t.Errorf("got the checkpoints %+v", all)
	}

	for says, other := range map[string]*checkpoints.Store{
		"lacks the listen right": must(checkpoints.New(n.key("send", hub), &checkpoints.Options{TLSConfig: n.tls})),
		"certificate":            must(checkpoints.New(listen, nil)),
	} {
		if err := other.SetCheckpoint(ctx, checkpoint, nil); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	plain := must(checkpoints.New(listen+";UseDevelopmentEmulator=true", nil))
	if _, err := plain.ListOwnership(ctx, "here", "plant/télémétrie", "$bad", nil); err == nil || !strings.Contains(err.Error(), "consumer group's name") {
		t.Errorf("got %v for a bad name", err)
	}
}

// tally is what all processors have dealt with.
type tally struct {
	mu      sync.Mutex
	by      map[string][]string // the processors that got each body
	holders map[string]string   // by partition
}

func (y *tally) holds(test func() bool) func() bool {
	return func() bool {
		y.mu.Lock()
		defer y.mu.Unlock()
		return test()
	}
}

func (y *tally) held(name string) (count int) {
	for _, holder := range y.holders {
		if holder == name {
			count++
		}
	}
	return count
}

// process runs a processor until stop is called.
func (y *tally) process(n *node, name, key string, store azeventhubs.CheckpointStore) (stop func()) {
	client := must(azeventhubs.NewConsumerClientFromConnectionString(key, hub, group, &azeventhubs.ConsumerClientOptions{
		TLSConfig: n.tls, RetryOptions: azeventhubs.RetryOptions{MaxRetries: 100, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: 500 * time.Millisecond},
	}))
	earliest := true
	processor := must(azeventhubs.NewProcessor(client, store, &azeventhubs.ProcessorOptions{
		UpdateInterval: time.Second, PartitionExpirationDuration: 4 * time.Second, LoadBalancingStrategy: azeventhubs.ProcessorStrategyGreedy,
		StartPositions: azeventhubs.StartPositions{Default: azeventhubs.StartPosition{Earliest: &earliest}},
	}))
	ctx, cancel := context.WithCancel(context.Background())
	var work sync.WaitGroup
	work.Go(func() {
		if err := processor.Run(ctx); err != nil {
			n.Errorf("%s stopped: %v", name, err)
		}
	})
	work.Go(func() {
		for partition := processor.NextPartitionClient(ctx); partition != nil; partition = processor.NextPartitionClient(ctx) {
			work.Go(func() { y.consume(ctx, name, partition) })
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		work.Wait()
		client.Close(context.Background())
	})
	n.Cleanup(stop)
	return stop
}

func (y *tally) consume(ctx context.Context, name string, partition *azeventhubs.ProcessorPartitionClient) {
	defer partition.Close(context.Background())
	y.mu.Lock()
	y.holders[partition.PartitionID()] = name
	y.mu.Unlock()
	for {
		events, err := partition.ReceiveEvents(ctx, 1, nil)
		if err != nil || partition.UpdateCheckpoint(ctx, events[0], nil) != nil {
			return
		}
		y.mu.Lock()
		y.by[string(events[0].Body)] = append(y.by[string(events[0].Body)], name)
		y.mu.Unlock()
	}
}

// mute is a store whose processor dies without giving its partitions up.
type mute struct{ *checkpoints.Store }

func (m mute) ClaimOwnership(ctx context.Context, claims []azeventhubs.Ownership, _ *azeventhubs.ClaimOwnershipOptions) ([]azeventhubs.Ownership, error) {
	if len(claims) > 0 && claims[0].OwnerID == "" {
		return nil, errors.New("dead")
	}
	return m.Store.ClaimOwnership(ctx, claims, nil)
}

func TestTwoProcessorsShareAndTakeOver(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("hub create " + hub)
	key := n.key("listen", hub)
	store := must(checkpoints.New(key, &checkpoints.Options{TLSConfig: n.tls}))
	y := &tally{by: map[string][]string{}, holders: map[string]string{}}
	// round sends an event to each partition in turn, and checks who deals with them.
	round := func(name string, want map[string]int) {
		t.Helper()
		total := 0
		y.holds(func() bool { total = len(y.by) + 4; return true })()
		for i := range 4 {
			n.run(fmt.Sprintf("send %s %s-%d", hub, name, i))
		}
		n.eventually(name+" is dealt with", y.holds(func() bool { return len(y.by) == total }))
		y.mu.Lock()
		defer y.mu.Unlock()
		got := map[string]int{}
		for body, by := range y.by {
			if len(by) != 1 {
				t.Errorf("%s went to %v", body, by)
			} else if strings.HasPrefix(body, name) {
				got[by[0]]++
			}
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s went to %v, want %v", name, got, want)
		}
	}

	killAnn := y.process(n, "ann", key, mute{store})
	round("alone", map[string]int{"ann": 4})
	y.process(n, "bob", key, store)
	n.eventually("each has two partitions", y.holds(func() bool { return y.held("ann") == 2 && y.held("bob") == 2 }))
	round("shared", map[string]int{"ann": 2, "bob": 2})
	killAnn()
	round("orphaned", map[string]int{"bob": 4})
	n.kill()
	n.start()
	round("restarted", map[string]int{"bob": 4})
}
