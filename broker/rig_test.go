package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/store"
)

// rig is a broker under test. Its methods take addresses, so they go on working
// after a restart, and end the test on any error.
type rig struct {
	*testing.T
	ctx    context.Context
	store  *testStore
	config Config
	claims *claims
	b      *Broker
}

// onEachEngine runs test on a fake clock. Afterwards it checks that a restart
// changes nothing, and that deleting the entities leaves nothing.
func onEachEngine(t *testing.T, test func(r *rig)) {
	t.Parallel()
	for name, s := range engines {
		t.Run(name, func(t *testing.T) { runRig(t, s, test) })
	}
}

func runRig(t *testing.T, s store.Store, test func(r *rig)) {
	ts := newTestStore(t, s)
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, ctx: t.Context(), store: ts, claims: &claims{paths: map[string]Kind{}}}
		r.config = Config{Store: ts, Namespace: strings.ToLower(rand.Text()), Names: r.claims, Logger: slog.New(slog.DiscardHandler)}
		r.b = must(Open(r.ctx, r.config))
		defer func() { r.b.Close() }()
		test(r)
		r.checkBooks()
	})
}

func (r *rig) checkBooks() {
	synctest.Wait()
	sizes := func() (sizes []string) {
		for _, info := range must(r.b.Entities(Queue, Topic, Subscription, Hub)) {
			sizes = append(sizes, fmt.Sprint(info.Path, info.Settings, info.Counts.Total(), info.Counts.Bytes, info.Counts.SQLFilters))
		}
		return append(sizes, fmt.Sprint(r.b.Usage().StorageBytes))
	}
	before := sizes()
	r.restart()
	r.equal("sizes after a restart", sizes(), before)
	for _, info := range must(r.b.Entities(Queue, Topic, Buffer, Hub)) {
		r.ok(must(r.b.Entity(info.Path)).Delete(r.ctx))
	}
	synctest.Wait()
	r.equal("usage at the end", r.b.Usage(), Usage{})
	r.equal("names at the end", r.claims.count(), 0)
	keys, _ := r.stored("")
	r.equal("keys at the end", keys, 1)
	r.b.mu.Lock()
	defer r.b.mu.Unlock()
	r.equal("loose ends", []int64{r.b.pending, r.b.loading, r.b.planned, int64(r.b.rules), int64(len(r.b.branches))}, make([]int64, 5))
}

// stored counts the namespace's keys that start with prefix, and their values' bytes.
func (r *rig) stored(prefix string) (keys, bytes int) {
	start := []byte(string(r.b.keys) + prefix)
	r.ok(r.store.Scan(r.ctx, start, store.PrefixEnd(start), func(_, value []byte) bool {
		keys, bytes = keys+1, bytes+len(value)
		return true
	}))
	return keys, bytes
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func second[T any](_ T, err error) error { return err }

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) refused(code fault.Code, err error) {
	r.Helper()
	if err == nil || fault.CodeOf(err) != code {
		r.Fatalf("got %v (%s), want %s", err, fault.CodeOf(err), code)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (r *rig) restart() {
	r.b.Close()
	r.b = must(Open(r.ctx, r.config))
	synctest.Wait()
}

func (r *rig) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) create(path string, kind Kind, settings Settings, rules ...filter.Spec) *Entity {
	r.Helper()
	e, err := r.b.Create(r.ctx, names.MustParse(path), kind, settings, rules...)
	r.ok(err)
	return e
}

func (r *rig) exists(path string) bool { return second(r.b.Entity(names.MustParse(path))) == nil }

func (r *rig) entity(path string) *Entity { return r.source(path).Entity() }

func (r *rig) source(address string) *Source {
	r.Helper()
	path, part, err := ParseAddress(address)
	r.ok(err)
	e, err := r.b.Entity(path)
	r.ok(err)
	return e.Source(part)
}

func (r *rig) counts(path string) Counts {
	synctest.Wait()
	return must(r.entity(path).Info()).Counts
}

// text returns a message with that body, and properties from pairs of strings.
func text(body string, properties ...string) *message.Message {
	m := &message.Message{Body: []byte(body)}
	for i := 0; i < len(properties); i += 2 {
		m.Properties.Set(properties[i], message.String(properties[i+1]))
	}
	return m
}

func with(m *message.Message, change func(*message.Message)) *message.Message {
	change(m)
	return m
}

func inSession(id, body string) *message.Message {
	return &message.Message{SessionID: message.String(id), Body: []byte(body)}
}

func withID(id, body string) *message.Message {
	return &message.Message{ID: message.String(id), Body: []byte(body)}
}

func later(d time.Duration, m *message.Message) *message.Message {
	m.ScheduledAt = time.Now().Add(d)
	return m
}

func to(path string) Forward { return Forward{Path: names.MustParse(path)} }

func sql(name, condition, action string) filter.Spec {
	spec := filter.Spec{Name: name, Filter: filter.Filter{SQL: &filter.SQL{Text: condition}}}
	if action != "" {
		spec.Action = &filter.SQL{Text: action}
	}
	return spec
}

func (r *rig) send(path string, messages ...*message.Message) []int64 {
	r.Helper()
	sequences, err := r.entity(path).Send(r.ctx, messages...)
	r.ok(err)
	return sequences
}

// sendText sends a message for each word.
func (r *rig) sendText(path, words string) {
	r.Helper()
	for word := range strings.FieldsSeq(words) {
		r.send(path, text(word))
	}
}

func bodies(deliveries []Delivery) string {
	words := make([]string, len(deliveries))
	for i := range deliveries {
		words[i] = string(deliveries[i].Body)
	}
	return strings.Join(words, " ")
}

func property(d Delivery, name string) string {
	value, _ := d.Properties.Get(name)
	return value.String()
}

// lock takes the next message, which must have that body.
func (r *rig) lock(address, body string) Delivery {
	r.Helper()
	got := must(r.source(address).Receive(r.ctx, PeekLock, 1, 0))
	r.equal("next in "+address, bodies(got), body)
	return got[0]
}

// drain takes all that is ready, which must have those bodies.
func (r *rig) drain(address, words string) []Delivery {
	r.Helper()
	synctest.Wait()
	got := must(r.source(address).Receive(r.ctx, ReceiveAndDelete, 1000, 0))
	r.equal("ready in "+address, bodies(got), words)
	return got
}

func (r *rig) peek(address string) []Delivery {
	synctest.Wait()
	return must(r.source(address).Peek(r.ctx, 0, MaxRead))
}

func (r *rig) settle(address string, d Delivery, outcome Outcome) {
	r.Helper()
	r.ok(r.source(address).Settle(r.ctx, Settlement{Token: d.Token, Outcome: outcome}))
}

// claims is a tree of names in which "taken" is somebody else's.
type claims struct {
	mu    sync.Mutex
	paths map[string]Kind
}

func (c *claims) Claim(_ context.Context, path names.Path, kind Kind) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if path.Key() == "taken" {
		return fault.New(fault.Conflict, "an endpoint is there")
	}
	c.paths[path.Key()] = kind
	return nil
}

func (c *claims) Release(_ context.Context, path names.Path) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paths[path.Key()] == "" {
		return errors.New("not claimed")
	}
	delete(c.paths, path.Key())
	return nil
}

func (c *claims) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.paths)
}

// inbox records what a receiver is given. Read it after synctest.Wait.
type inbox struct {
	*Receiver
	got    []Delivery
	end    atomic.Pointer[error]
	refuse bool
}

func (r *rig) attach(attach func(Mode, Handler) (*Receiver, error), mode Mode, credit int) *inbox {
	in := &inbox{}
	in.Receiver = must(attach(mode, Handler{
		Deliver: func(deliveries []Delivery) bool {
			if in.refuse {
				in.Close()
				return false
			}
			in.got = append(in.got, keepDeliveries(deliveries)...)
			return true
		},
		Ended: func(err error) { in.end.Store(&err) },
	}))
	in.AddCredit(credit)
	synctest.Wait()
	return in
}

func (in *inbox) ended() error {
	if err := in.end.Load(); err != nil {
		return *err
	}
	return nil
}

func (in *inbox) bodies() string {
	synctest.Wait()
	return bodies(in.got)
}
