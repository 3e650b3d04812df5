package rest

import (
	"net/http"
	"net/url"
	"strconv"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
)

// request is one operation of the data plane being answered.
type request struct {
	*Handler
	operation
	w     http.ResponseWriter
	r     *http.Request
	call  *gate.Call
	query url.Values

	broker *broker.Broker
	entity *broker.Entity
	source *broker.Source
	tenant *tenant
}

// number reads a query parameter, or gives otherwise if it is absent.
func (x *request) number(name string, otherwise, least, most int64) (int64, error) {
	if !x.query.Has(name) {
		return otherwise, nil
	}
	n, err := strconv.ParseInt(x.query.Get(name), 10, 64)
	if err != nil || n < least || n > most {
		return 0, fault.New(fault.Invalid, "%s=%.40s is not usable; give a whole number from %d to %d", name, x.query.Get(name), least, most)
	}
	return n, nil
}

// seconds is number for a length of time.
func (x *request) seconds(name string, otherwise time.Duration) (time.Duration, error) {
	const century = 100 * 365 * 24 * 3600
	if !x.query.Has(name) {
		return otherwise, nil
	}
	if n, err := strconv.ParseFloat(x.query.Get(name), 64); err == nil && n >= 0 {
		return time.Duration(min(n, century) * float64(time.Second)), nil
	}
	return 0, fault.New(fault.Invalid, "%s=%.40s is not usable; give a number of seconds", name, x.query.Get(name))
}

// sequence reads the sequence number with which the URL ends.
func (x *request) sequence() (int64, error) {
	text := x.segments[len(x.segments)-1]
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fault.New(fault.MessageNotFound, "%.40q is not a sequence number; use messages/head for the next message", text)
	}
	return n, nil
}

// url returns the address of something beneath the source.
func (x *request) url(beneath string) string {
	return x.call.Origin() + x.entity.Path().Escaped() + x.part.Suffix() + beneath
}

// begin starts an answer that holds what a user sent, which no browser may run or cache.
func (x *request) begin(status int) {
	header := x.w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("Cache-Control", "no-store")
	x.w.WriteHeader(status)
}

func (x *request) answer(status int, body []byte) error {
	defer x.tenant.answer(x.w, int64(len(body)))()
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.begin(status)
	_, _ = x.w.Write(body)
	return nil
}

func (x *request) nothing() error {
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}
