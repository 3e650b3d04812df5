package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pebblestore"
	"example.com/halfway/test/tools/procstat"
)

const (
	brokerBodyBytes = 1024
	brokerWindow    = 2000
)

// brokerBodies returns a source of random bodies.
func brokerBodies() func(n int) []byte {
	const count = 1021
	random := make([]byte, count*brokerBodyBytes)
	rand.Read(random)
	return func(n int) []byte { return random[n%count*brokerBodyBytes:][:brokerBodyBytes] }
}

// brokerTime warms step up, and then measures it. Step returns how many
// messages it has finished since its last call.
func brokerTime(b *Bench, d time.Duration, step func() int) Sample {
	run := func(d time.Duration) (messages float64) {
		for end := time.Now().Add(b.Duration(d)); time.Now().Before(end); {
			messages += float64(step())
		}
		return messages
	}
	run(d / 4)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start, cpu := time.Now(), procstat.CPUSeconds(os.Getpid())
	messages := run(d)
	seconds, cpu := time.Since(start).Seconds(), procstat.CPUSeconds(os.Getpid())-cpu
	runtime.ReadMemStats(&after)
	return Sample{
		"rate": messages / seconds, "cpu": cpu * 1e6 / messages, "allocations": float64(after.Mallocs-before.Mallocs) / messages,
		"memory": procstat.PeakRSS(os.Getpid()) / 1e6,
	}
}

func brokerBareCase(b *Bench, folder string) (best Sample) {
	s, err := pebblestore.Open(b.Context(), folder, pebblestore.Options{})
	b.Must(err)
	defer s.Close()
	var (
		batch      store.Batch
		keys       []byte
		head, tail int
	)
	key := func(n int) []byte {
		keys = binary.BigEndian.AppendUint64(append(keys, 'm'), uint64(n))
		return keys[len(keys)-9:]
	}
	body := brokerBodies()
	for _, size := range []int{64, 256, 1000} {
		sample := brokerTime(b, 600*time.Millisecond, func() int {
			batch.Reset()
			for keys = keys[:0]; head < tail; head++ {
				batch.Delete(key(head))
			}
			for ; tail < head+size; tail++ {
				batch.Put(key(tail), body(tail))
			}
			b.Must(s.Commit(b.Context(), &batch))
			return size
		})
		if sample["rate"] > best["rate"] {
			best = sample
		}
	}
	return best
}

// brokerRig is a broker on a store of its own.
type brokerRig struct {
	*broker.Broker
	b     *Bench
	store store.Store
}

func openBrokerRig(b *Bench, folder string) *brokerRig {
	s, err := pebblestore.Open(b.Context(), folder, pebblestore.Options{})
	b.Must(err)
	core, err := broker.Open(b.Context(), broker.Config{Store: s, Namespace: names.DefaultNamespace})
	b.Must(err)
	return &brokerRig{core, b, s}
}

func (r *brokerRig) close() {
	r.Close()
	r.b.Must(r.store.Close())
}

func (r *brokerRig) create(path string, kind broker.Kind, rules ...filter.Spec) *broker.Entity {
	e, err := r.Create(r.b.Context(), names.MustParse(path), kind, broker.Settings{}, rules...)
	r.b.Must(err)
	return e
}

// brokerRoute is where a message is sent, and where it then arrives.
type brokerRoute struct{ in, out *broker.Entity }

// churn sends to the routes in turn, and receives and completes one message for
// each that it sends.
func (r *brokerRig) churn(d time.Duration, routes []brokerRoute, properties message.Properties) Sample {
	var (
		completed atomic.Int64
		progress  = make(chan struct{}, 1)
		failure   = make(chan error, 1)
	)
	check := func(err error) {
		if err != nil && len(failure) == 0 {
			failure <- err
		}
	}
	confirm := func(err error) {
		if check(err); completed.Add(1)%50 == 0 && len(progress) == 0 {
			progress <- struct{}{}
		}
	}
	receivers := make([]*broker.Receiver, len(routes))
	for i, route := range routes {
		source := route.out.Source(broker.Main)
		var err error
		receivers[i], err = source.Attach(broker.PeekLock, broker.Handler{Deliver: func(deliveries []broker.Delivery) bool {
			for i := range deliveries {
				if size := len(deliveries[i].Body); size != brokerBodyBytes {
					check(fmt.Errorf("a body has %d bytes", size))
				}
				check(source.SettleAsync(confirm, broker.Settlement{Token: deliveries[i].Token}))
			}
			return true
		}})
		r.b.Must(err)
		defer receivers[i].Close()
	}
	sent, counted, body, m := 0, 0, brokerBodies(), &message.Message{Properties: properties}
	return brokerTime(r.b, d, func() int {
		for ; sent < counted+brokerWindow; sent++ {
			m.Body = body(sent)
			receivers[sent%len(routes)].AddCredit(1)
			r.b.Must(routes[sent%len(routes)].in.SendAsync(check, m))
		}
		select {
		case <-progress:
		case err := <-failure:
			r.b.Must(err)
		}
		before := counted
		counted = int(completed.Load())
		return counted - before
	})
}

func brokerQueueCase(b *Bench, folder string) Sample {
	rig := openBrokerRig(b, folder)
	defer rig.close()
	queue := rig.create("queue", broker.Queue)
	return rig.churn(1500*time.Millisecond, []brokerRoute{{queue, queue}}, nil)
}

func brokerTopicCase(b *Bench, folder string, subscriptions int) Sample {
	rig := openBrokerRig(b, folder)
	defer rig.close()
	route := brokerRoute{in: rig.create("topic", broker.Topic)}
	for i := range subscriptions {
		rule := filter.Spec{Name: "tenant", Filter: filter.Filter{SQL: &filter.SQL{Text: fmt.Sprintf("tenant = 't%d'", i)}}}
		if e := rig.create(fmt.Sprint("topic/subscriptions/s", i), broker.Subscription, rule); i == subscriptions/2 {
			route.out = e
		}
	}
	tenant := message.Property{Name: "tenant", Value: message.String(fmt.Sprint("t", subscriptions/2))}
	return rig.churn(800*time.Millisecond, []brokerRoute{route}, message.Properties{tenant})
}

func brokerBacklogCase(b *Bench, folder string) Sample {
	const queues, backlog = 100, 1_000_000
	sample := func() Sample {
		rig := openBrokerRig(b, folder)
		defer rig.close()
		routes := make([]brokerRoute, queues)
		for i := range routes {
			queue := rig.create(fmt.Sprint("queue", i), broker.Queue)
			routes[i] = brokerRoute{queue, queue}
		}
		// The queues fill as they later run: a message at a time, in turn.
		body, m := brokerBodies(), &message.Message{}
		for n := range backlog {
			var err error
			if m.Body = body(n); (n+1)%(brokerWindow/2) == 0 {
				_, err = routes[n%queues].in.Send(b.Context(), m)
			} else {
				err = routes[n%queues].in.SendAsync(nil, m)
			}
			b.Must(err)
		}
		return rig.churn(4*time.Second, routes, nil)
	}()
	runtime.GC() // a new process would not have the old index

	start := time.Now()
	rig := openBrokerRig(b, folder)
	defer rig.close()
	sample["restart"], sample["memory"] = time.Since(start).Seconds(), procstat.PeakRSS(os.Getpid())/1e6
	infos, err := rig.Entities()
	b.Must(err)
	held := 0
	for _, info := range infos {
		held += info.Counts.Active
	}
	if held < backlog || held > backlog+brokerWindow {
		b.Fatalf("%d messages came back, of a backlog of %d", held, backlog)
	}
	return sample
}
