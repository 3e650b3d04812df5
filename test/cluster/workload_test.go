package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/test/tools/ledger"
)

// workload keeps senders, receivers and session holders busy on every node. Beyond
// what its ledger checks, it follows the promises about order, numbers and locks.
type workload struct {
	*rig
	ledger            *ledger.Ledger
	stopSending, stop context.CancelFunc
	senders, others   sync.WaitGroup
	hoarding          atomic.Bool // only senders work, so that a backlog forms

	mu         sync.Mutex
	sends      []send // those acknowledged, each sender's in order
	deliveries map[string][]*delivery
	counts     []int // what session holders have stored
}

type send struct {
	sender   int
	value    string
	sequence int64
}

type delivery struct {
	sequence       int64
	asked, granted time.Time
	completed      bool
}

func startWorkload(r *rig, seed uint64) *workload {
	w := &workload{rig: r, ledger: ledger.New("work"), deliveries: map[string][]*delivery{}}
	operator := r.nodes[0].Operator
	operator.Run("queue", "create", "work", "--lock", "5s", "--max-deliveries", "1000")
	operator.Run("queue", "create", "turns", "--lock", "5s", "--sessions")
	ctx, stop := context.WithCancel(r.Context())
	sending, stopSending := context.WithCancel(ctx)
	w.stop, w.stopSending = stop, stopSending
	r.Cleanup(func() {
		stop()
		w.senders.Wait()
		w.others.Wait()
	})
	loop := func(ctx context.Context, group *sync.WaitGroup, stream int, pause time.Duration, step func(node, turn int)) {
		random := rand.New(rand.NewPCG(seed, uint64(stream)))
		group.Go(func() {
			for turn := 0; ctx.Err() == nil; turn++ {
				step(random.IntN(len(r.nodes)), turn)
				time.Sleep(pause)
			}
		})
	}
	for i := range 6 {
		loop(sending, &w.senders, i, 40*time.Millisecond, func(node, turn int) { w.send(ctx, node, i, turn) })
		loop(ctx, &w.others, 10+i, 5*time.Millisecond, func(node, _ int) { w.receive(ctx, node) })
	}
	for i := range 3 {
		loop(sending, &w.others, 20+i, 50*time.Millisecond, func(node, _ int) { w.count(ctx, node) })
	}
	return w
}

func sequenceOf(answer testbed.Answer) int64 {
	var properties struct{ SequenceNumber int64 }
	_ = json.Unmarshal([]byte(answer.Header.Get("BrokerProperties")), &properties)
	return properties.SequenceNumber
}

func pathOf(answer testbed.Answer) string {
	location, _ := url.Parse(answer.Header.Get("Location"))
	return location.EscapedPath()
}

func (w *workload) send(ctx context.Context, node, sender, turn int) {
	value := fmt.Sprintf("%d-%d", sender, turn)
	w.ledger.Send(value, func() bool {
		answer := w.request(ctx, node, "POST", "/work/messages", value)
		if answer.Status != http.StatusCreated {
			return false
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.sends = append(w.sends, send{sender, value, sequenceOf(answer)})
		return true
	})
}

func (w *workload) receive(ctx context.Context, node int) {
	if w.hoarding.Load() {
		return
	}
	d := &delivery{asked: time.Now()}
	answer := w.request(ctx, node, "POST", "/work/messages/head?timeout=1", "")
	if answer.Status != http.StatusCreated {
		return
	}
	d.sequence, d.granted = sequenceOf(answer), time.Now()
	w.ledger.Receive("work", answer.Body, func() bool {
		// Through another node than the one that granted it.
		d.completed = w.request(ctx, (node+1)%len(w.nodes), "DELETE", pathOf(answer), "").Status == http.StatusOK
		return d.completed
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deliveries[answer.Body] = append(w.deliveries[answer.Body], d)
}

// count adds one to a number in a session's state. If two ever held the session at
// once, both would store the same number.
func (w *workload) count(ctx context.Context, node int) {
	if w.hoarding.Load() {
		return
	}
	session := w.request(ctx, node, "POST", "/turns/sessions?id=counter", "")
	if session.Status != http.StatusCreated {
		return
	}
	defer w.request(ctx, node, "DELETE", pathOf(session), "")
	state := w.request(ctx, node, "GET", pathOf(session)+"/state", "")
	n, _ := strconv.Atoi(state.Body)
	if state.Status/100 == 2 && w.request(ctx, node, "PUT", pathOf(session)+"/state", strconv.Itoa(n+1)).Status/100 == 2 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.counts = append(w.counts, n+1)
	}
}

func (w *workload) acknowledged() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.sends)
}

// progress waits until more sends have been acknowledged.
func (w *workload) progress() {
	w.Helper()
	before := w.acknowledged()
	testbed.Eventually(w, "sends are acknowledged", func() bool { return w.acknowledged() >= before+20 })
}

// settle drains the queue, and returns each promise that was broken.
func (w *workload) settle(patience time.Duration) (broken []string) {
	w.stopSending()
	w.senders.Wait()
	w.hoarding.Store(false)
	complain := func(format string, args ...any) { broken = append(broken, fmt.Sprintf(format, args...)) }
	for deadline := time.Now().Add(patience); w.request(w.Context(), 0, "GET", "/work/messages?count=1", "").Body != "[]\n"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			complain("the queue cannot be drained")
			break
		}
	}
	time.Sleep(500 * time.Millisecond) // for the last answers to be written down
	w.stop()
	w.others.Wait()

	broken = append(broken, w.ledger.Broken()...)
	last, numbered := map[int]int64{}, map[int64]string{}
	number := func(sequence int64, value string) {
		if other, taken := numbered[sequence]; taken && other != value {
			complain("%s and %s both have the number %d", value, other, sequence)
		}
		numbered[sequence] = value
	}
	for _, s := range w.sends {
		number(s.sequence, s.value)
		if s.sequence <= last[s.sender] {
			complain("%s is out of order", s.value)
		}
		last[s.sender] = s.sequence
	}
	for value, deliveries := range w.deliveries {
		for _, d := range deliveries {
			number(d.sequence, value)
			for _, other := range deliveries {
				if other != d && d.completed && (other.sequence != d.sequence || other.asked.After(d.granted)) {
					complain("%s was stored twice, or handed out while locked or after its completion", value)
				}
			}
		}
	}
	slices.Sort(w.counts)
	if len(slices.Compact(slices.Clone(w.counts))) != len(w.counts) || len(w.counts) == 0 {
		complain("the session was held twice, or never: %v", w.counts)
	}
	w.Logf("%d sends acknowledged, %d delivered, %d turns at the session", w.acknowledged(), len(w.deliveries), len(w.counts))
	return broken
}
