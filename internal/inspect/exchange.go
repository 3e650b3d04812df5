package inspect

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
)

const (
	// ReplayTimeout is how long a replay waits for the end of its response.
	ReplayTimeout = time.Minute

	maxShown  = 4 << 20 // of a body once it is decompressed
	maxListed = 300     // of a URI in a listing
)

// Listing is what a recorder holds.
type Listing struct {
	Path      string    `json:"path"`
	Exchanges []Summary `json:"exchanges"`
	Used      int64     `json:"usedBytes"`
	Limit     int64     `json:"limitBytes"`
}

// Summary is an exchange's line in a listing.
type Summary struct {
	ID       int64         `json:"id"`
	Started  time.Time     `json:"started"`
	Method   string        `json:"method"`
	URI      string        `json:"uri"`
	Caller   string        `json:"caller,omitempty"`
	Status   int           `json:"status,omitempty"`
	Done     bool          `json:"done"`
	Duration time.Duration `json:"durationNanos,omitempty"`
	Error    string        `json:"error,omitempty"`
	ReplayOf int64         `json:"replayOf,omitempty"`
}

// Exchange is a request and its response.
type Exchange struct {
	Summary
	Host     string  `json:"host"`
	Request  Message `json:"request"`
	Response Message `json:"response"`
	// Unrepeatable says why it cannot be replayed, if it cannot.
	Unrepeatable string `json:"unrepeatable,omitempty"`
}

// Message is a request or a response, with as much of its body as was kept.
type Message struct {
	Header  http.Header `json:"header,omitempty"`
	Trailer http.Header `json:"trailer,omitempty"`
	// Size is that of the body as it passed. Cut says that not all of it was kept.
	Size int64  `json:"size"`
	Cut  bool   `json:"cut"`
	Body []byte `json:"body,omitempty"`
	// Text is the body for reading, decompressed and with JSON indented, if it is text.
	Text string `json:"text,omitempty"`
}

func shorten(uri string) string {
	if len(uri) <= maxListed {
		return uri
	}
	return strings.ToValidUTF8(uri[:maxListed], "") + "…"
}

func (c capture) message() Message {
	m := Message{Header: c.header, Trailer: c.trailer, Size: c.size, Cut: c.size > int64(len(c.kept)), Body: c.kept}
	text := c.kept
	if strings.EqualFold(c.header.Get("Content-Encoding"), "gzip") {
		if inflated, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
			text, _ = io.ReadAll(io.LimitReader(inflated, maxShown)) // a cut body yields its start
		}
	}
	// A cut may have split the last character.
	if valid := bytes.ToValidUTF8(text, nil); len(text)-len(valid) < utf8.UTFMax && bytes.HasPrefix(text, valid) && !bytes.Contains(text, []byte{0}) {
		m.Text = indented(valid)
	}
	return m
}

// indented leaves alone what is not JSON, or what indenting might swell too much: its
// lines are at most its commas and brackets, and its depth at most its brackets.
func indented(text []byte) string {
	const tolerable = 16 * maxShown
	opened := bytes.Count(text, []byte("[")) + bytes.Count(text, []byte("{"))
	var out bytes.Buffer
	if int64(2*opened+bytes.Count(text, []byte(",")))*int64(2*opened) > tolerable || json.Indent(&out, text, "", "  ") != nil {
		return string(text)
	}
	return out.String()
}

func (rec *record) unrepeatable() string {
	switch {
	case rec.request.header["Upgrade"] != nil:
		return "it asked to switch protocols"
	case rec.request.size > int64(len(rec.request.kept)):
		return "its body was too large to keep whole; a larger --inspect-memory keeps more"
	case !rec.request.whole:
		return "its body did not arrive whole"
	default:
		return ""
	}
}

// snapshot returns a copy of a record. What it refers to is only ever appended to.
func (r *Recorder) snapshot(id int64) (record, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rec, err := r.findLocked(id)
	if err != nil {
		return record{}, err
	}
	return *rec, nil
}

// Get returns one exchange.
func (r *Recorder) Get(id int64) (Exchange, error) {
	rec, err := r.snapshot(id)
	return Exchange{rec.Summary, rec.host, rec.request.message(), rec.response.message(), rec.unrepeatable()}, err
}

// Replay sends a request to the target again, and returns the new exchange.
func (r *Recorder) Replay(ctx context.Context, id int64) (Exchange, error) {
	old, err := r.snapshot(id)
	if err != nil {
		return Exchange{}, err
	}
	if why := old.unrepeatable(); why != "" {
		return Exchange{}, fault.New(fault.NotAllowed, "request %d cannot be replayed: %s", id, why)
	}
	request := &httplink.Request{
		Method: old.Method, URI: old.URI, Host: old.host, Header: old.request.header.Clone(), Length: old.length, Inform: func(int, http.Header) {},
	}
	if old.length != 0 {
		request.Body = httplink.Fixed(old.request.kept, old.request.trailer)
	}
	ctx, cancel := context.WithTimeout(ctx, ReplayTimeout)
	defer cancel()
	rec, id := r.begin(request, id)
	// A failure is part of the new exchange.
	if response, err := r.pass(ctx, request, rec); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	return r.Get(id)
}
