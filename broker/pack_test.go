package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/names"
)

func TestStragglersDoNotKeepTheirNeighboursBytes(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.config.Limits.CacheBytes = 1
		r.restart()
		q := r.create("q", Queue, Settings{}).Source(Main)
		var batch []*message.Message
		for i := range 1000 {
			batch = append(batch, text(fmt.Sprintf("%01000d", i)))
		}
		r.send("q", batch...)
		var settlements []Settlement
		for i, d := range must(q.Receive(r.ctx, PeekLock, 1000, 0)) {
			settlements = append(settlements, Settlement{Token: d.Token})
			if i%50 == 7 {
				settlements[i].Outcome = DeadLetter
			}
		}
		r.ok(q.Settle(r.ctx, settlements...))
		r.equal("reads for a thousand bodies", int(r.store.reads.Load()), 1)
		r.sleep(2 * shrinkDelay)
		if _, bytes := r.stored("p"); bytes > 30_000 {
			r.Errorf("%d bytes are stored for 20 kB", bytes)
		}
		for range 2 {
			letters := r.peek("q" + dead)
			r.equal("dead letters", len(letters), 20)
			for i, d := range letters {
				r.equal("body", d.Body, batch[50*i+7].Body)
			}
			r.restart()
		}
	})
}

func TestRunIsAnOrderedSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]*entry, 4000)
	var got run
	for step := range 60_000 {
		i := random.IntN(len(entries))
		if step < len(entries) {
			i = step
		}
		switch filling := step/15_000%2 == 0; {
		case entries[i] == nil && (filling || random.IntN(20) == 0):
			entries[i] = &entry{sequence: int64(i)}
			got.add(entries[i])
		case entries[i] != nil && (!filling || random.IntN(20) == 0):
			got.remove(entries[i])
			entries[i] = nil
		default:
			got.remove(&entry{sequence: int64(i)})
		}
		if got.get(int64(i)) != entries[i] {
			t.Fatalf("step %d: wrong entry at %d", step, i)
		}
		if step%200 == 0 {
			want := slices.DeleteFunc(slices.Clone(entries[i:]), func(e *entry) bool { return e == nil })
			if !slices.Equal(slices.Collect(got.from(int64(i))), want) || got.Len() != len(slices.Collect(got.from(0))) {
				t.Fatalf("step %d: wrong entries from %d", step, i)
			}
		}
	}
}

func FuzzPage(f *testing.F) {
	full := entry{
		sequence: 3, enqueuedAt: 1e12, expiresAt: 2e12, deliveries: 2, body: ref{&pack{id: 7}, 100, 1}, session: &session{id: "s"},
		extras: &extras{notBefore: 5, patch: ref{&pack{id: 8}, 10, 0}, rewritten: true, deadLetterSource: "q"},
	}
	f.Add(full.append(nil, &pageCursor{}))
	f.Add([]byte("\r\r011000")) // a negative time to live
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(data []byte) ([]byte, error) {
			b := &Broker{entities: map[string]*Entity{}, err: errStillWanted} // stopped, so it sets no timers
			e := b.install(1, definition{Path: names.MustParse("q"), Kind: Queue, Settings: Settings{Sessions: true}}, nil)
			err := newLoader(b).page(e, 0, &fields{data: data})
			return e.appendPage(nil, 0), err
		}
		first, err := read(data)
		if err != nil {
			return
		}
		if again, err := read(first); err != nil || !slices.Equal(first, again) {
			t.Errorf("%x became %x, and then %x, %v", data, first, again, err)
		}
	})
}
