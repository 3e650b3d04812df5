package broker

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pebblestore"
)

// openOn opens a broker on disk, until stop is called.
func openOn(disk *pebblestore.Memory, wrap func(store.Store) store.Store) (b *Broker, stop func()) {
	s := must(disk.Open(context.Background()))
	b = must(Open(context.Background(), Config{Store: wrap(s), Namespace: "crash"}))
	return b, func() {
		b.Close()
		must(0, s.Close())
	}
}

func bare(s store.Store) store.Store { return s }

// contents returns the bodies at each path, or nil if it has no entity, once
// nothing is waiting to be forwarded.
func contents(b *Broker, paths ...string) map[string][]string {
	moving := func(info Info) bool { return info.Counts.Transfer > 0 }
	for settled := 0; settled < 3; settled++ { // one look can miss a message that moves against its order
		if slices.ContainsFunc(must(b.Entities()), moving) {
			settled = -1
			time.Sleep(time.Millisecond)
		}
	}
	found := map[string][]string{}
	for _, path := range paths {
		e, err := b.Entity(names.MustParse(path))
		for from := int64(0); err == nil; {
			page := must(e.Source(Main).Peek(context.Background(), from, MaxRead))
			found[path] = append(append([]string{}, found[path]...), strings.Fields(bodies(page))...)
			if len(page) == 0 {
				break
			}
			from = page[len(page)-1].Sequence + 1
		}
	}
	return found
}

// beforeCommit calls hook before each commit.
type beforeCommit struct {
	store.Store
	hook func()
}

func (s beforeCommit) Commit(ctx context.Context, batch *store.Batch) error {
	s.hook()
	return s.Store.Commit(ctx, batch)
}

func TestPowerCutAtEveryCommit(t *testing.T) {
	t.Parallel()
	type cut struct {
		disk    *pebblestore.Memory
		created []string
		sent    []string
	}
	var (
		mu   sync.Mutex
		now  cut
		cuts []cut
	)
	disk, ctx := pebblestore.NewMemory(), t.Context()
	note := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
		cuts = append(cuts, cut{disk.Crash(0, 0), slices.Clone(now.created), slices.Clone(now.sent)})
	}
	b, stop := openOn(disk, func(s store.Store) store.Store { return beforeCommit{s, func() { note(func() {}) }} })
	create := func(path string, kind Kind, settings Settings) *Entity {
		e := must(b.Create(ctx, names.MustParse(path), kind, settings))
		note(func() { now.created = append(now.created, path) })
		return e
	}
	create("end", Queue, Settings{})
	create("t", Topic, Settings{})
	create(subs+"keeps", Subscription, Settings{})
	create(subs+"forwards", Subscription, Settings{ForwardTo: to("end")})
	start, all := create("start", Queue, Settings{ForwardTo: to("t")}), []string{"a", "b", "c"}
	for _, body := range all {
		must(start.Send(ctx, text(body)))
		note(func() { now.sent = append(now.sent, body) })
	}
	contents(b)
	stop()

	for i, c := range cuts {
		b, stop := openOn(c.disk, bare)
		found := contents(b, c.created...)
		stop()
		end := found["end"]
		if len(found) != len(c.created) || len(end) < len(c.sent) || len(end) > len(all) ||
			!slices.Equal(end, all[:len(end)]) || !slices.Equal(end, found[subs+"keeps"]) {
			t.Errorf("cut %d, after creating %v and sending %v, left %v", i, c.created, c.sent, found)
		}
	}
}

// ledger is what the clients of a busy broker have been told.
type ledger struct {
	mu                                    sync.Mutex
	offered, acknowledged, settling, done map[string]bool
}

func (l *ledger) mark(set map[string]bool, body string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set[body] = true
}

func (l *ledger) copyOf(set map[string]bool) map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(set)
}

// work sends through "in", which forwards to "middle". From there transactions
// move each message to "out", where some are abandoned and the rest completed.
func (l *ledger) work(ctx context.Context, b *Broker, round int) *sync.WaitGroup {
	entity := func(path string) *Entity { return must(b.Entity(names.MustParse(path))) }
	in, middle, out := entity("in"), entity("middle").Source(Main), entity("out").Source(Main)
	var workers sync.WaitGroup
	loop := func(step func(n int)) {
		workers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				step(n)
			}
		})
	}
	receive := func(s *Source) []Delivery {
		got, _ := s.Receive(ctx, PeekLock, 5, time.Second) // it fails when ctx ends
		return got
	}
	for sender := range 3 {
		loop(func(n int) {
			body := fmt.Sprint(round, "-", sender, "-", n, "-", strings.Repeat("x", n%5*200))
			l.mark(l.offered, body)
			must(in.Send(context.Background(), text(body)))
			l.mark(l.acknowledged, body)
		})
	}
	loop(func(int) {
		tx := b.Begin()
		for _, d := range receive(middle) {
			must(0, tx.Send(out.Entity(), &d.Message))
			must(0, tx.Settle(middle, Settlement{Token: d.Token}))
		}
		must(0, tx.Commit(context.Background()))
	})
	loop(func(n int) {
		for _, d := range receive(out) {
			if n%3 == 0 {
				must(0, out.SettleAsync(nil, Settlement{Token: d.Token, Outcome: Abandon, Properties: text("", "n", fmt.Sprint(n)).Properties}))
				continue
			}
			l.mark(l.settling, string(d.Body))
			must(0, out.SettleAsync(func(err error) { l.mark(l.done, must(string(d.Body), err)) }, Settlement{Token: d.Token}))
		}
	})
	return &workers
}

func TestPowerCutsUnderLoad(t *testing.T) {
	t.Parallel()
	disk, random := pebblestore.NewMemory(), rand.New(rand.NewPCG(5, 0))
	b, stop := openOn(disk, bare)
	must(b.Create(t.Context(), names.MustParse("out"), Queue, Settings{MaxDeliveries: 1 << 20}))
	must(b.Create(t.Context(), names.MustParse("middle"), Queue, Settings{}))
	must(b.Create(t.Context(), names.MustParse("in"), Queue, Settings{ForwardTo: to("middle")}))
	kept := map[string]bool{}
	for round := range 20 {
		l := &ledger{offered: maps.Clone(kept), acknowledged: kept, settling: map[string]bool{}, done: map[string]bool{}}
		ctx, cancel := context.WithCancel(t.Context())
		workers := l.work(ctx, b, round)
		for goal := 10 + random.IntN(200); len(l.copyOf(l.done)) < goal; {
			time.Sleep(time.Millisecond)
		}
		acknowledged, done := l.copyOf(l.acknowledged), l.copyOf(l.done)
		disk = disk.Crash(round%3*40, uint64(round))
		cancel()
		workers.Wait()
		stop()

		b, stop = openOn(disk, bare)
		found := contents(b, "middle", "out")
		kept = map[string]bool{}
		for _, body := range slices.Concat(found["middle"], found["out"]) {
			if kept[body] || done[body] || !l.offered[body] {
				t.Errorf("round %d: %.20s is doubled (%t), was completed (%t), or was never sent", round, body, kept[body], done[body])
			}
			kept[body] = true
		}
		for body := range acknowledged {
			if !kept[body] && !l.settling[body] {
				t.Errorf("round %d: %.20s is lost", round, body)
			}
		}
	}
	stop()
}

func TestNearlyFullDiskStopsOnlySends(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := pebblestore.NewMemory()
		b, stop := openOn(disk, bare)
		defer stop()
		r := &rig{T: t, ctx: t.Context(), b: b}
		q := r.create("q", Queue, Settings{ForwardDeadLettersTo: Forward{Path: r.create("graveyard", Queue, Settings{}).Path()}})
		r.create("buffer", Buffer, Settings{})
		r.sendText("q", "a b")
		disk.SetFreeBytes(100 << 20)
		r.sleep(time.Second)
		_, err := q.Send(r.ctx, &message.Message{})
		if r.refused(fault.Quota, err); !strings.Contains(err.Error(), "disk is nearly full") {
			t.Errorf("the refusal reads %q", err)
		}
		r.sendText("buffer", "unharmed")
		r.settle("q", r.lock("q", "a"), Complete)
		r.settle("q", r.lock("q", "b"), DeadLetter)
		r.drain("graveyard", "b")
		disk.SetFreeBytes(10 << 30)
		r.sleep(time.Second)
		r.sendText("q", "c")
	})
}
