// Package inspect keeps a listener's recent HTTP exchanges, shows them on a loopback
// page and to the command line, and replays them.
package inspect

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
)

// Limits of a Recorder.
const (
	DefaultMemory = 32 << 20
	MinMemory     = 1 << 20
	MaxExchanges  = 1000
	// bodyShare is the fraction of the memory that one body may take.
	bodyShare = 32

	// What a record and a field take besides their text.
	recordOverhead, fieldOverhead = 1 << 10, 100
)

// Recorder is a transport that remembers. It is safe for concurrent use.
type Recorder struct {
	limit int64
	next  httplink.Transport

	mu      sync.Mutex
	records []*record // oldest first; their ids are consecutive
	lastID  int64
	used    int64
}

// record is guarded by the recorder's mutex.
type record struct {
	Summary
	host              string
	length            int64
	request, response capture
	cost              int64
	evicted           bool
}

type capture struct {
	header, trailer http.Header
	kept            []byte
	size            int64
	whole           bool // its end was seen
}

// NewRecorder returns a recorder that holds at most limit bytes. Call Wrap.
func NewRecorder(limit int64) *Recorder { return &Recorder{limit: limit} }

// Wrap makes the recorder pass requests on to next.
func (r *Recorder) Wrap(next httplink.Transport) httplink.Transport {
	r.next = next
	return r
}

// RoundTrip implements httplink.Transport.
func (r *Recorder) RoundTrip(ctx context.Context, request *httplink.Request) (*httplink.Response, error) {
	rec, _ := r.begin(request, 0)
	return r.pass(ctx, request, rec)
}

func (r *Recorder) begin(request *httplink.Request, replayOf int64) (_ *record, id int64) {
	rec := &record{host: strings.Clone(request.Host), length: request.Length, Summary: Summary{
		Started: time.Now(), Method: strings.Clone(request.Method), URI: strings.Clone(request.URI),
		Caller: strings.Clone(request.Header.Get(httplink.ForwardedFor)), ReplayOf: replayOf,
	}}
	header, cost := copyHeader(request.Header)
	rec.request = capture{header: header, whole: request.Body == nil}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	rec.ID, r.records = r.lastID, append(r.records, rec)
	r.chargeLocked(rec, recordOverhead+cost+int64(len(rec.Method)+len(rec.URI)+len(rec.host)))
	return rec, r.lastID
}

// copyHeader copies the text too, which may be part of something larger.
func copyHeader(header http.Header) (_ http.Header, cost int64) {
	copied := make(http.Header, len(header))
	for name, values := range header {
		name = strings.Clone(name)
		for _, value := range values {
			copied[name] = append(copied[name], strings.Clone(value))
			cost += int64(fieldOverhead + len(name) + len(value))
		}
	}
	return copied, cost
}

// chargeLocked makes room by forgetting the oldest, even those still in progress.
func (r *Recorder) chargeLocked(rec *record, cost int64) {
	rec.cost, r.used = rec.cost+cost, r.used+cost
	for r.used > r.limit || len(r.records) > MaxExchanges {
		r.evictLocked()
	}
}

func (r *Recorder) evictLocked() {
	oldest := r.records[0]
	r.records[0], r.records = nil, r.records[1:]
	r.used -= oldest.cost
	*oldest = record{evicted: true}
}

// update changes a record unless it has been forgotten. change returns what that costs.
func (r *Recorder) update(rec *record, change func() int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !rec.evicted {
		r.chargeLocked(rec, change())
	}
}

func (r *Recorder) finish(rec *record, failure string) {
	r.update(rec, func() int64 {
		if !rec.Done {
			rec.Done, rec.Duration, rec.Error = true, time.Since(rec.Started), failure
		}
		return 0
	})
}

func (r *Recorder) pass(ctx context.Context, request *httplink.Request, rec *record) (*httplink.Response, error) {
	if request.Body != nil {
		request.Body = &tap{request.Body, r, rec, &rec.request}
	}
	response, err := r.next.RoundTrip(ctx, request)
	if err != nil {
		failure := err.Error()
		if ctx.Err() != nil {
			failure = "the caller left before the target answered"
		}
		r.finish(rec, failure)
		return nil, err
	}
	header, cost := copyHeader(response.Header)
	r.update(rec, func() int64 {
		rec.Status, rec.response.header, rec.response.whole = response.Status, header, response.Conn != nil
		return cost
	})
	if response.Conn != nil {
		r.finish(rec, "")
	} else {
		response.Body = &responseTap{tap{response.Body, r, rec, &rec.response}, response.Body}
	}
	return response, nil
}

// tap keeps the start of a body as it passes.
type tap struct {
	httplink.Body
	recorder *Recorder
	record   *record
	into     *capture
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.Body.Read(p)
	t.recorder.update(t.record, func() (cost int64) {
		c, limit := t.into, int(t.recorder.limit/bodyShare)
		fresh := p[:min(n, limit-len(c.kept))]
		if needed := len(c.kept) + len(fresh); needed > cap(c.kept) {
			grown := make([]byte, len(c.kept), min(max(needed, 2*cap(c.kept)), limit))
			copy(grown, c.kept)
			cost, c.kept = int64(cap(grown)-cap(c.kept)), grown
		}
		c.kept, c.size = append(c.kept, fresh...), c.size+int64(n)
		if err == io.EOF && !c.whole { //nolint:errorlint // readers return it bare
			trailer, more := copyHeader(t.Trailer())
			c.whole, c.trailer, cost = true, trailer, cost+more
		}
		return cost
	})
	return n, err
}

type responseTap struct {
	tap
	io.Closer
}

func (t *responseTap) Close() error {
	failure := "the response was cut short"
	t.recorder.update(t.record, func() int64 {
		if t.into.whole {
			failure = ""
		}
		return 0
	})
	t.recorder.finish(t.record, failure)
	return t.Closer.Close()
}

// findLocked returns an exchange that is still kept.
func (r *Recorder) findLocked(id int64) (*record, error) {
	if age := r.lastID - id; id > 0 && age >= 0 && age < int64(len(r.records)) {
		return r.records[len(r.records)-1-int(age)], nil
	}
	return nil, fault.New(fault.NotFound, "there is no exchange %d, or it has made room for newer ones; see: halfway inspect list", id)
}

// Clear forgets every exchange.
func (r *Recorder) Clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.records) > 0 {
		r.evictLocked()
	}
}

// List returns the exchanges, newest first.
func (r *Recorder) List() Listing {
	r.mu.Lock()
	defer r.mu.Unlock()
	listing := Listing{Exchanges: make([]Summary, 0, len(r.records)), Used: r.used, Limit: r.limit}
	for _, rec := range slices.Backward(r.records) {
		summary := rec.Summary
		summary.URI = shorten(summary.URI)
		listing.Exchanges = append(listing.Exchanges, summary)
	}
	return listing
}
