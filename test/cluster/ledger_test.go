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
)

// ledger keeps senders, receivers and session holders busy on every node, and
// writes down what each was told.
type ledger struct {
	*rig
	stopSending, stop context.CancelFunc
	senders, others   sync.WaitGroup
	hoarding          atomic.Bool // only senders work, so that a backlog forms

	mu         sync.Mutex
	sends      []send // each sender's in order
	deliveries map[string][]*delivery
	counts     []int // what session holders have stored
}

type send struct {
	sender   int
	value    string
	sequence int64 // 0 unless acknowledged
}

type delivery struct {
	sequence       int64
	asked, granted time.Time
	closed         time.Time // set if the completion was acknowledged
}

func startLedger(r *rig, seed uint64) *ledger {
	l := &ledger{rig: r, deliveries: map[string][]*delivery{}}
	operator := r.nodes[0].Operator
	operator.Run("queue", "create", "work", "--lock", "5s", "--max-deliveries", "1000")
	operator.Run("queue", "create", "turns", "--lock", "5s", "--sessions")
	ctx, stop := context.WithCancel(r.Context())
	sending, stopSending := context.WithCancel(ctx)
	l.stop, l.stopSending = stop, stopSending
	r.Cleanup(func() {
		stop()
		l.senders.Wait()
		l.others.Wait()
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
		loop(sending, &l.senders, i, 40*time.Millisecond, func(node, turn int) { l.send(ctx, node, i, turn) })
		loop(ctx, &l.others, 10+i, 5*time.Millisecond, func(node, _ int) { l.receive(ctx, node) })
	}
	for i := range 3 {
		loop(sending, &l.others, 20+i, 50*time.Millisecond, func(node, _ int) { l.count(ctx, node) })
	}
	return l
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

func (l *ledger) send(ctx context.Context, node, sender, turn int) {
	s := send{sender: sender, value: fmt.Sprintf("%d-%d", sender, turn)}
	if answer := l.request(ctx, node, "POST", "/work/messages", s.value); answer.Status == http.StatusCreated {
		s.sequence = sequenceOf(answer)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sends = append(l.sends, s)
}

func (l *ledger) receive(ctx context.Context, node int) {
	if l.hoarding.Load() {
		return
	}
	d := &delivery{asked: time.Now()}
	answer := l.request(ctx, node, "POST", "/work/messages/head?timeout=1", "")
	if answer.Status != http.StatusCreated {
		return
	}
	d.sequence, d.granted = sequenceOf(answer), time.Now()
	// Through another node than the one that granted it.
	if l.request(ctx, (node+1)%len(l.nodes), "DELETE", pathOf(answer), "").Status == http.StatusOK {
		d.closed = time.Now()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deliveries[answer.Body] = append(l.deliveries[answer.Body], d)
}

// count adds one to a number in a session's state. If two ever held the session at
// once, both would store the same number.
func (l *ledger) count(ctx context.Context, node int) {
	if l.hoarding.Load() {
		return
	}
	session := l.request(ctx, node, "POST", "/turns/sessions?id=counter", "")
	if session.Status != http.StatusCreated {
		return
	}
	defer l.request(ctx, node, "DELETE", pathOf(session), "")
	state := l.request(ctx, node, "GET", pathOf(session)+"/state", "")
	n, _ := strconv.Atoi(state.Body)
	if state.Status/100 == 2 && l.request(ctx, node, "PUT", pathOf(session)+"/state", strconv.Itoa(n+1)).Status/100 == 2 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.counts = append(l.counts, n+1)
	}
}

func (l *ledger) acknowledged() (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.sends {
		if s.sequence != 0 {
			count++
		}
	}
	return count
}

// progress waits until more sends have been acknowledged.
func (l *ledger) progress() {
	l.Helper()
	before := l.acknowledged()
	testbed.Eventually(l, "sends are acknowledged", func() bool { return l.acknowledged() >= before+20 })
}

// settle drains the queue, and returns each promise that was broken.
func (l *ledger) settle(patience time.Duration) (broken []string) {
	l.stopSending()
	l.senders.Wait()
	l.hoarding.Store(false)
	complain := func(format string, args ...any) { broken = append(broken, fmt.Sprintf(format, args...)) }
	for deadline := time.Now().Add(patience); l.request(l.Context(), 0, "GET", "/work/messages?count=1", "").Body != "[]\n"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			complain("the queue cannot be drained")
			break
		}
	}
	time.Sleep(500 * time.Millisecond) // for the last answers to be written down
	l.stop()
	l.others.Wait()

	sent, last, numbered := map[string]bool{}, map[int]int64{}, map[int64]string{}
	number := func(sequence int64, value string) {
		if other, taken := numbered[sequence]; taken && other != value {
			complain("%s and %s both have the number %d", value, other, sequence)
		}
		numbered[sequence] = value
	}
	for _, s := range l.sends {
		if sent[s.value] = true; s.sequence == 0 {
			continue
		}
		if number(s.sequence, s.value); len(l.deliveries[s.value]) == 0 {
			complain("%s was acknowledged and is lost", s.value)
		}
		if s.sequence <= last[s.sender] {
			complain("%s is out of order", s.value)
		}
		last[s.sender] = s.sequence
	}
	for value, deliveries := range l.deliveries {
		if !sent[value] {
			complain("%s was never sent", value)
		}
		for _, d := range deliveries {
			number(d.sequence, value)
			for _, other := range deliveries {
				switch {
				case other == d || d.closed.IsZero():
				case !other.closed.IsZero() || other.sequence != d.sequence:
					complain("%s was completed twice", value)
				case other.asked.After(d.granted):
					complain("%s was handed out while locked, or after its completion", value)
				}
			}
		}
	}
	slices.Sort(l.counts)
	if len(slices.Compact(slices.Clone(l.counts))) != len(l.counts) || len(l.counts) == 0 {
		complain("the session was held twice, or never: %v", l.counts)
	}
	l.Logf("%d sends, %d acknowledged, %d delivered, %d turns at the session", len(l.sends), l.acknowledged(), len(l.deliveries), len(l.counts))
	return broken
}
