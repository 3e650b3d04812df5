// Package audit stands between the node's audit events and where they are written.
// It counts refusals, and bounds how many of them reach the log.
package audit

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wire"
)

// Limits on the refusals that are written in one Window. Callers with a good key
// and those without have MaxRefusals each, so that strangers cannot hide insiders.
const (
	Window              = time.Minute
	MaxRefusals         = 300
	MaxRefusalsOfCaller = 30

	maxValue = 400 // bytes of one field of a refusal
)

// secrets matches a credential that a caller put where a name belongs.
var secrets = regexp.MustCompile(`(?i)hw1_[\w-]+|[a-z0-9+/]{43}=|(sig|SharedAccessKey)=[^&;\s"]+`)

// Log is an audit log. A refusal is any event whose "error" is fault.Refused.
type Log struct {
	out     slog.Handler
	refused func(fault.Code)

	mu               sync.Mutex
	strangers, known allowance
	omitted          int
}

type allowance struct {
	spent    int
	byCaller map[string]int
}

func (a *allowance) take(caller string) bool {
	if a.spent == MaxRefusals || a.byCaller[caller] == MaxRefusalsOfCaller {
		return false
	}
	if a.byCaller == nil {
		a.byCaller = map[string]int{}
	}
	a.spent++
	a.byCaller[caller]++
	return true
}

// New returns a Log that writes to out, and calls refused for every refusal.
func New(out slog.Handler, refused func(fault.Code)) *Log { return &Log{out: out, refused: refused} }

// Logger returns the way into the log.
func (l *Log) Logger() *slog.Logger { return slog.New(handler{l.out, l}) }

// Run renews the allowances until ctx ends.
func (l *Log) Run(ctx context.Context) {
	ticker := time.NewTicker(Window)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		l.mu.Lock()
		omitted := l.omitted
		l.strangers, l.known, l.omitted = allowance{}, allowance{}, 0
		l.mu.Unlock()
		if omitted > 0 {
			slog.New(l.out).Warn("refusals omitted", "count", omitted)
		}
	}
}

func (l *Log) admit(namespace, key, from string) (admitted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if key == "" {
		admitted = l.strangers.take(wire.HostOnly(from))
	} else {
		admitted = l.known.take(namespace + "/" + key)
	}
	if !admitted {
		l.omitted++
	}
	return admitted
}

type handler struct {
	slog.Handler
	log *Log
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.log}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.log}
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	var refusal error
	for attr := range record.Attrs {
		if err, ok := attr.Value.Any().(error); ok && attr.Key == "error" && fault.Refused(err) {
			refusal = err
		}
	}
	if refusal == nil || record.Level < slog.LevelInfo {
		return h.Handler.Handle(ctx, record)
	}
	code, fields := fault.CodeOf(refusal), map[string]string{}
	h.log.refused(code)
	for attr := range record.Attrs {
		fields[attr.Key] = attr.Value.String()
	}
	if !h.log.admit(fields["namespace"], fields["key"], fields["from"]) {
		return nil
	}
	clean := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	clean.AddAttrs(slog.String("code", string(code)))
	for attr := range record.Attrs {
		// Cut late enough that no secret which would be shown is cut short of being recognised.
		text := secrets.ReplaceAllString(fmt.Sprintf("%.*s", 2*maxValue, fields[attr.Key]), "[secret]")
		clean.AddAttrs(slog.String(attr.Key, text[:min(len(text), maxValue)]))
	}
	return h.Handler.Handle(ctx, clean)
}
