package broker

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

func (r *rig) hub() *EventHub { return must(r.entity("h").Hub()) }

// appendText appends one batch, with an event for each word.
func (r *rig) appendText(partition int, words string) Place {
	r.Helper()
	first, err := r.hub().Append(r.ctx, textBatch(partition, words))
	r.ok(err)
	return first
}

func textBatch(partition int, words string) Batch {
	batch := Batch{Partition: partition}
	for word := range strings.FieldsSeq(words) {
		batch.Events = append(batch.Events, text(word))
	}
	return batch
}

func keyed(key, body string) *message.Message {
	return &message.Message{PartitionKey: message.String(key), Body: []byte(body)}
}

// rest reads to the end.
func (r *rig) rest(reader *Reader) (events []Event) {
	r.Helper()
	for read := 1; read > 0; {
		var err error
		read, err = reader.Read(r.ctx, 100, func(e *Event) bool {
			events = append(events, Event{*e.Clone(), e.Offset})
			return true
		})
		r.ok(err)
	}
	return events
}

func (r *rig) events(partition int, from Position) []Event {
	r.Helper()
	reader, err := r.hub().Open(ReadOptions{Partition: partition, From: from})
	r.ok(err)
	defer reader.Close()
	return r.rest(reader)
}

func eventBodies(events []Event) string {
	words := make([]string, len(events))
	for i := range events {
		words[i] = string(events[i].Body)
	}
	return strings.Join(words, " ")
}

// The expected partitions are what @azure/event-hubs computes.
func TestKeysMapAsInAzuresClients(t *testing.T) {
	t.Parallel()
	for key, want := range map[string][]int{
		"": {0, 0, 0}, "a": {0, 1, 28}, "device-1": {0, 6, 4}, "twelve bytes": {2, 6, 14}, "thirteen byte": {1, 3, 1},
		"Grüße, 世界": {0, 5, 28}, "a key that is a good deal longer than two blocks": {0, 6, 8},
	} {
		if got := []int{PartitionOf(key, 4), PartitionOf(key, 7), PartitionOf(key, 32)}; !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", key, got, want)
		}
	}
}

func TestHubRoutesByPartitionKeyOrTurn(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{})
		for _, words := range []string{"a b", "c", "d", "e", "f"} {
			r.appendText(AnyPartition, words)
		}
		r.appendText(3, "g")
		first := must(r.hub().Append(r.ctx, Batch{Partition: AnyPartition, Events: []*message.Message{
			keyed("twelve bytes", "h"), keyed("thirteen byte", "i"), keyed("twelve bytes", "j"),
		}}))
		r.equal("the first's place", []int64{int64(first.Partition), first.Sequence}, []int64{2, 1})
		for partition, want := range []string{"a b f", "c i", "d h j", "e g"} {
			r.equal("events", eventBodies(r.events(partition, Position{})), want)
		}
		r.equal("count", r.counts("h").Active, 10)
	})
}

func TestHubRefusals(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		for _, settings := range []Settings{{Partitions: 33}, {Partitions: -1}, {Retention: time.Millisecond}, {RetainBytes: 1000}} {
			r.refused(fault.Invalid, second(settings.Resolve(Hub)))
		}
		e := r.create("h", Hub, Settings{Partitions: 2, MaxMessageBytes: 1024})
		refuse := func(code fault.Code, partition int, bad *message.Message) {
			r.Helper()
			r.refused(code, second(r.hub().Append(r.ctx, Batch{Partition: partition, Events: []*message.Message{text("good"), bad}})))
		}
		refuse(fault.Invalid, 2, text("x"))
		refuse(fault.TooLarge, 0, text(strings.Repeat("x", 1025)))
		refuse(fault.Invalid, AnyPartition, keyed(strings.Repeat("k", 129), "x"))
		refuse(fault.NotAllowed, 0, later(time.Hour, text("x")))
		r.store.set(func() { r.store.room = fault.New(fault.Quota, "full") })
		refuse(fault.Quota, 0, text("x"))
		r.store.set(func() { r.store.room = nil })
		r.equal("events of refused batches", r.counts("h").Active, 0)

		r.refused(fault.Invalid, e.Update(r.ctx, Settings{Partitions: 3}))
		r.refused(fault.NotAllowed, second(e.Send(r.ctx, text("x"))))
		r.refused(fault.NotAllowed, second(e.Source(Main).Receive(r.ctx, PeekLock, 1, 0)))
		r.refused(fault.NotAllowed, second(r.create("q", Queue, Settings{}).Hub()))
		r.refused(fault.Invalid, second(r.hub().Open(ReadOptions{From: AtSequence(1)})))
		r.refused(fault.Invalid, second(r.hub().Open(ReadOptions{From: AtOffset(math.MaxInt64).After()})))

		reader := must(r.hub().Open(ReadOptions{}))
		defer reader.Close()
		r.ok(e.Update(r.ctx, Settings{Partitions: 2, Status: Disabled}))
		<-reader.Changed()
		r.refused(fault.Disabled, second(reader.Read(r.ctx, 1, nil)))
		refuse(fault.Disabled, 0, text("x"))

		r.ok(e.Update(r.ctx, Settings{Partitions: 2}))
		r.config.Limits.StorageBytes = 10
		r.restart()
		refuse(fault.Quota, 0, text("x"))
	})
}

func TestEventsAreSeenOnlyOnceCommitted(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{})
		r.appendText(0, "old")
		reader := must(r.hub().Open(ReadOptions{From: AtEnd()}))
		defer reader.Close()
		resume := r.store.stall()
		for _, word := range []string{"a", "b", "c"} {
			r.ok(r.hub().AppendAsync(nil, textBatch(0, word)))
			synctest.Wait()
		}
		r.equal("before the commit", eventBodies(r.rest(reader)), "")
		resume()
		<-reader.Changed()
		synctest.Wait()
		r.equal("after it", eventBodies(r.rest(reader)), "a b c")

		r.ok(r.entity("h").Delete(r.ctx))
		<-reader.Changed()
		r.refused(fault.NotFound, second(reader.Read(r.ctx, 1, nil)))
	})
}

func TestAFormerOwnerAppendsAndReadsNothing(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{})
		r.appendText(0, "a")
		former, stale := r.b, r.hub()
		defer former.Close()
		reader := must(stale.Open(ReadOptions{}))
		defer reader.Close()
		r.b = must(Open(r.ctx, r.config))
		r.appendText(0, "b")
		r.refused(fault.Unavailable, second(stale.Append(r.ctx, textBatch(0, "lost"))))
		r.refused(fault.Unavailable, second(reader.Read(r.ctx, 1, nil)))
		r.equal("events", eventBodies(r.events(0, Position{})), "a b")
	})
}

func TestRetentionByTime(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{Retention: time.Hour})
		slow := must(r.hub().Open(ReadOptions{}))
		defer slow.Close()
		r.appendText(0, "a b")
		r.appendText(1, "other")
		r.sleep(30 * time.Minute)
		r.appendText(0, "c")
		r.sleep(30*time.Minute - time.Millisecond)
		r.equal("just before the hour", r.counts("h").Active, 4)
		r.sleep(time.Millisecond)
		r.equal("on the hour", r.counts("h").Active, 1)
		r.equal("a reader that fell behind", eventBodies(r.rest(slow)), "c")
		r.equal("from a number that has gone", eventBodies(r.events(0, AtSequence(1))), "c")

		r.restart()
		r.sleep(30 * time.Minute)
		keys, _ := r.stored("l")
		r.equal("keys and bytes left", []int64{int64(keys), r.b.Usage().StorageBytes}, []int64{0, 0})
		r.restart()
		r.equal("the next number", r.appendText(0, "d").Sequence, int64(3))
	})
}

func TestRetentionBySizeSparesQuietPartitions(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		const limit = 1 << 20
		r.create("h", Hub, Settings{RetainBytes: limit})
		r.appendText(1, "quiet")
		for range 60 {
			r.appendText(0, strings.Repeat(strings.Repeat("x", 1000)+" ", 50))
		}
		r.sleep(time.Second)
		_, stored := r.stored("l")
		if bytes := r.counts("h").Bytes; bytes < limit || bytes > limit+chunkBytes || stored > limit+2*chunkBytes {
			r.Fatalf("%d bytes are retained and %d stored, under a limit of %d", bytes, stored, limit)
		}
		r.equal("the quiet partition", eventBodies(r.events(1, Position{})), "quiet")
		commits := int(r.store.commits.Load())
		r.sleep(time.Hour)
		r.equal("commits while idle", int(r.store.commits.Load()), commits)
	})
}

func TestEpochs(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{})
		open := func(group string, partition int, epoch *int64) (*Reader, error) {
			return r.hub().Open(ReadOptions{Group: group, Partition: partition, Epoch: epoch})
		}
		state := func(reader *Reader) error { return second(reader.Read(r.ctx, 0, nil)) }
		plain, bystanders := must(open("g", 0, nil)), []*Reader{must(open("other", 0, nil)), must(open("g", 1, nil)), must(open("", 0, nil))}
		first := must(open("G", 0, new(int64(1))))
		r.refused(fault.Stolen, state(plain))
		r.refused(fault.Stolen, second(open("g", 0, nil)))
		r.refused(fault.Stolen, second(open("g", 0, new(int64(0)))))
		equal := must(open("g", 0, new(int64(1))))
		<-first.Changed()
		r.refused(fault.Stolen, state(first))
		for _, reader := range append(bystanders, equal) {
			r.ok(state(reader))
			reader.Close()
		}
		must(open("g", 0, nil)).Close()
		r.equal("groups that remain", len(must(r.entity("h").Info()).Hub.Groups), 0)
	})
}

func TestCheckpointsAndLag(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{Partitions: 2})
		r.appendText(0, "a b c")
		r.appendText(1, "d e")
		lags := func() string {
			var all []string
			for _, g := range must(r.entity("h").Info()).Hub.Groups {
				all = append(all, fmt.Sprint(g.Name, g.Lags))
			}
			return strings.Join(all, " ")
		}
		afterA := must(r.hub().CheckpointBefore(r.ctx, 0, AtSequence(1)))
		r.equal("resuming by its offset", eventBodies(r.events(0, AtOffset(afterA.Offset).After())), "b c")
		r.ok(r.hub().SetCheckpoints(r.ctx, "Audit", afterA))
		r.refused(fault.Invalid, r.hub().SetCheckpoints(r.ctx, "audit", Checkpoint{Partition: 1}, Checkpoint{Sequence: 3}))
		r.refused(fault.Invalid, r.hub().SetCheckpoints(r.ctx, "a/b", afterA))
		reader := must(r.hub().Open(ReadOptions{Group: "$default"}))
		r.rest(reader)
		r.equal("lags", lags(), "$Default[0 2] Audit[2 2]")
		reader.Close()

		r.restart()
		r.equal("lags after a restart", lags(), "Audit[2 2]")
		for i := 1; i < MaxGroups; i++ {
			r.ok(r.hub().SetCheckpoints(r.ctx, fmt.Sprint("g", i), afterA))
		}
		r.refused(fault.Quota, r.hub().SetCheckpoints(r.ctx, "more", afterA))
		r.ok(r.hub().ForgetGroup(r.ctx, "AUDIT"))
		r.restart()
		r.refused(fault.NotFound, r.hub().ForgetGroup(r.ctx, "audit"))
	})
}

func TestOneOfTwoClaimsWins(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{})
		claim := func(owner, version string) []Ownership {
			return must(r.hub().Claim(r.ctx, "g", Ownership{Partition: 1, Owner: owner, Version: version}))
		}
		r.equal("a claim with a version of nothing", len(claim("ann", "made up")), 0)
		ann := claim("ann", "")[0]
		r.equal("a second first claim", len(claim("bob", "")), 0)
		r.restart()
		bob := claim("bob", ann.Version)[0]
		r.equal("a stale renewal", len(claim("ann", ann.Version)), 0)
		r.equal("the owner", *must(r.hub().Seats(r.ctx, "G"))[1].Ownership, bob)
	})
}

func TestAProducersRepeatIsStoredOnce(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("h", Hub, Settings{})
		send := func(producer Producer, words string) error {
			batch := textBatch(0, words)
			batch.Producer = &producer
			return second(r.hub().Append(r.ctx, batch))
		}
		r.ok(send(Producer{7, 0, math.MaxInt32}, "a b"))
		r.restart()
		r.ok(send(Producer{7, 0, math.MaxInt32}, "a b"))
		r.refused(fault.Invalid, send(Producer{7, 0, 2}, "gap"))
		r.ok(send(Producer{7, 0, 1}, "c"))
		r.ok(send(Producer{7, 0, 1}, "d")) // it gave up on c, and this is no repeat
		r.ok(send(Producer{7, 1, 2}, "e"))
		r.refused(fault.Stolen, send(Producer{7, 0, 3}, "late"))
		resumed, _ := r.hub().Resume(0, 7)
		r.equal("resumed", resumed, Producer{7, 1, 3})
		r.equal("events", eventBodies(r.events(0, Position{})), "a b c d e")

		r.sleep(time.Second)
		for range MaxProducers {
			r.ok(r.hub().AppendAsync(nil, Batch{Events: []*message.Message{text("x")}, Producer: new(NewProducer())}))
		}
		r.restart()
		_, known := r.hub().Resume(0, 7)
		r.equal("the longest silent is known", known, false)
	})
}
