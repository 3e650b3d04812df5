package admin

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/names"
)

// Defaults returns every setting that a kind of entity has, at its default.
func Defaults(kind schema.Kind) schema.Settings {
	resolved, _ := broker.Settings{}.Resolve(broker.Kind(kind)) // an unknown kind has no settings
	return settingsOf(kind, resolved)
}

func settingsOf(kind schema.Kind, b broker.Settings) schema.Settings {
	limit := func(d time.Duration) *schema.Duration { return new(cmp.Or(schema.Duration(d), schema.Never)) }
	target := func(f broker.Forward) *string { return new(cmp.Or(f.Text, f.Path.String())) }
	var status schema.Status
	_ = status.UnmarshalText([]byte(b.Status)) // the broker spells them as Azure does
	s := schema.Settings{
		Lock: limit(b.Lock), MaxDeliveries: &b.MaxDeliveries, Sessions: &b.Sessions, TTL: limit(b.TTL),
		DeadLetterExpired: &b.DeadLetterExpired, DeadLetterFilterErrors: new(!b.DropFilterErrors),
		DetectDuplicates: &b.DetectDuplicates, DuplicateWindow: limit(b.DuplicateWindow),
		MaxSize: new(schema.Size(b.MaxBytes)), MaxMessageSize: new(schema.Size(b.MaxMessageBytes)),
		ForwardTo: target(b.ForwardTo), ForwardDeadLettersTo: target(b.ForwardDeadLettersTo),
		AutoDelete: limit(b.AutoDelete), Status: &status, Metadata: &b.Metadata, CopyPerRule: &b.CopyPerRule,
		Temporary: &b.Transient, Capacity: &b.Capacity, Lifetime: limit(b.AutoDelete),
		Partitions: &b.Partitions, Retention: limit(b.Retention), RetentionSize: new(cmp.Or(schema.Size(b.RetainBytes), schema.Unlimited)),
		Partitioned: &b.Partitioned, BatchedOperations: new(!b.NoBatchedOperations), SupportOrdering: &b.SupportOrdering, Express: &b.Express,
	}
	for _, field := range s.Fields() {
		if !field.AppliesTo(kind) {
			field.Clear()
		}
	}
	return s
}

// withSettings returns b with the settings that s gives, resolved.
func withSettings(kind schema.Kind, b broker.Settings, s schema.Settings) (broker.Settings, error) {
	if err := checkSettings(kind, s); err != nil {
		return b, err
	}
	set(&b.Lock, s.Lock, finite)
	set(&b.MaxDeliveries, s.MaxDeliveries, same)
	set(&b.Sessions, s.Sessions, same)
	set(&b.TTL, s.TTL, unlimitedAsZero)
	set(&b.DeadLetterExpired, s.DeadLetterExpired, same)
	set(&b.DropFilterErrors, s.DeadLetterFilterErrors, not)
	set(&b.DetectDuplicates, s.DetectDuplicates, same)
	set(&b.DuplicateWindow, s.DuplicateWindow, finite)
	set(&b.MaxBytes, s.MaxSize, inBytes)
	set(&b.MaxMessageBytes, s.MaxMessageSize, inBytes)
	set(&b.AutoDelete, s.AutoDelete, unlimitedAsZero)
	set(&b.Status, s.Status, func(status schema.Status) broker.Status { return broker.Status(status.Azure()) })
	set(&b.Metadata, s.Metadata, same)
	set(&b.CopyPerRule, s.CopyPerRule, same)
	set(&b.Transient, s.Temporary, same)
	set(&b.Capacity, s.Capacity, same)
	set(&b.AutoDelete, s.Lifetime, finite)
	set(&b.Partitions, s.Partitions, same)
	set(&b.Retention, s.Retention, finite)
	set(&b.RetainBytes, s.RetentionSize, func(size schema.Size) int64 { return int64(size % schema.Unlimited) })
	set(&b.Partitioned, s.Partitioned, same)
	set(&b.NoBatchedOperations, s.BatchedOperations, not)
	set(&b.SupportOrdering, s.SupportOrdering, same)
	set(&b.Express, s.Express, same)
	if err := cmp.Or(setForward(&b.ForwardTo, s.ForwardTo), setForward(&b.ForwardDeadLettersTo, s.ForwardDeadLettersTo)); err != nil {
		return b, err
	}
	return b.Resolve(broker.Kind(kind))
}

// checkSettings refuses what the broker would pass over in silence: a setting of
// another kind, and zero, which it takes as the default.
func checkSettings(kind schema.Kind, s schema.Settings) error {
	for _, field := range s.Given() {
		if !field.AppliesTo(kind) {
			return fault.New(fault.Invalid, "a %.40s has no setting %s; leave it out", kind, field.Name)
		}
		if field.IsZeroAmount() {
			return fault.New(fault.Invalid, "%s (--%s) cannot be zero; leave it out for the default", field.Name, field.Flag)
		}
	}
	return nil
}

func set[From, To any](field *To, given *From, convert func(From) To) {
	if given != nil {
		*field = convert(*given)
	}
}

func same[T any](value T) T                  { return value }
func not(value bool) bool                    { return !value }
func inBytes(size schema.Size) int64         { return int64(size) }
func finite(d schema.Duration) time.Duration { return time.Duration(d) }

func unlimitedAsZero(d schema.Duration) time.Duration {
	if d == schema.Never {
		return 0
	}
	return time.Duration(d)
}

// setForward reads a target, which Azure's clients give as a URL. Its host is
// not looked at: forwarding never leaves the namespace.
func setForward(forward *broker.Forward, given *string) error {
	if given == nil {
		return nil
	}
	text := *given
	if address, err := url.Parse(text); err == nil && strings.Contains(text, "://") {
		text = address.Path
	}
	path, err := names.Parse(text)
	if *forward = (broker.Forward{Path: path, Text: *given}); err == nil && path.IsRoot() && *given != "" {
		return fault.New(fault.Invalid, "the forwarding target %.80q names no entity; give a queue's or a topic's path", *given)
	}
	return err
}

func entityOf(info broker.Info) schema.Entity {
	kind, c := schema.Kind(info.Kind), info.Counts
	return schema.Entity{
		Definition: schema.Definition{Kind: kind, Path: info.Path.String(), Settings: settingsOf(kind, info.Settings)},
		Created:    info.CreatedAt, Updated: info.UpdatedAt, Accessed: info.AccessedAt, Hub: HubStateOf(info.Hub),
		Counts: schema.Counts{
			Active: int64(c.Active), Locked: int64(c.Locked), Deferred: int64(c.Deferred), Scheduled: int64(c.Scheduled),
			DeadLetters: int64(c.DeadLetters), Transfer: int64(c.Transfer), TransferDeadLetters: int64(c.TransferDeadLetters), Bytes: c.Bytes,
			Receivers: int64(c.Receivers), Sessions: int64(c.Sessions), Oldest: c.OldestAt,
			Subscriptions: int64(c.Subscriptions), SQLFilters: int64(c.SQLFilters), CorrelationFilters: int64(c.CorrelationFilters),
		},
	}
}
