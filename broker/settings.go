package broker

import (
	"cmp"
	"slices"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Kind is what an entity is.
type Kind string

// The kinds of entity.
const (
	Queue        Kind = "queue"
	Topic        Kind = "topic"
	Subscription Kind = "subscription"
	Buffer       Kind = "buffer"
	Hub          Kind = "hub"
)

// Status says which directions of an entity are open. A subscription that is
// closed to sends gets no copies.
type Status string

// The statuses, spelled as Azure spells them.
const (
	Active          Status = "Active"
	Disabled        Status = "Disabled"
	SendDisabled    Status = "SendDisabled"
	ReceiveDisabled Status = "ReceiveDisabled"
)

func (s Status) takesSends() bool    { return s == Active || s == ReceiveDisabled }
func (s Status) takesReceives() bool { return s == Active || s == SendDisabled }

// Limits that no setting changes.
const (
	MaxMessageBytes    = 100 << 20 // the most that Settings.MaxMessageBytes can be
	MaxSendBytes       = 200 << 20 // a batch or a transaction, with what its copies take
	MaxHeaderBytes     = 64 << 10  // all of a message but its body
	MaxIDLength        = 128       // characters in a message id, session id or partition key
	MaxSubscriptions   = 2000      // of a topic
	MaxRules           = 2000      // of a subscription
	MaxSubscriptionLen = 50        // characters in a subscription's name
	MaxHops            = 4         // times that a message is forwarded
	MaxRead            = 250       // messages in one peek, or one receive of deferred messages
	MaxSessionsListed  = 1000      // ids that a front end puts in one page
	MaxHeldSessions    = 100_000   // in a namespace
	MaxTransaction     = 100       // operations in a transaction
	MaxAbandonDelay    = 7 * 24 * time.Hour
	maxMetadataBytes   = 4 << 10
)

// Forward names the queue or topic to which messages go on.
type Forward struct {
	Path names.Path `json:"path"`
	// Text is the target as it was typed, such as a URL. It only reads back.
	Text string `json:"text,omitempty"`
}

// IsZero reports whether f names no target.
func (f Forward) IsZero() bool { return f.Path.IsRoot() }

// Settings configure an entity. A zero field takes the default that is given
// with it. Fields that do not apply to the entity's kind read back as zero.
type Settings struct {
	// For every kind.
	Status   Status        `json:"status,omitempty"`   // Active
	TTL      time.Duration `json:"ttl,omitempty"`      // unlimited
	Metadata string        `json:"metadata,omitempty"` // the user's own text
	// AutoDelete is how long the entity may be idle: at least 5 minutes; forever.
	// For a buffer it runs from the last poll: 1 to 10 minutes; 5.
	AutoDelete time.Duration `json:"autoDelete,omitempty"`

	// For queues, topics and buffers.
	MaxBytes        int64 `json:"maxBytes,omitempty"`        // 1 GiB
	MaxMessageBytes int64 `json:"maxMessageBytes,omitempty"` // of a body; 256 KiB

	// For queues and topics.
	DetectDuplicates bool          `json:"detectDuplicates,omitempty"` // fixed at creation
	DuplicateWindow  time.Duration `json:"duplicateWindow,omitempty"`  // 20 s to 7 days; 10 minutes

	// For queues, subscriptions and buffers.
	Lock              time.Duration `json:"lock,omitempty"`          // 1 s to 5 minutes; 1 minute
	MaxDeliveries     int           `json:"maxDeliveries,omitempty"` // 10
	DeadLetterExpired bool          `json:"deadLetterExpired,omitempty"`

	// For queues and subscriptions. The caller checks the right to send to a target.
	Sessions             bool    `json:"sessions,omitempty"` // fixed at creation
	ForwardTo            Forward `json:"forwardTo,omitzero"`
	ForwardDeadLettersTo Forward `json:"forwardDeadLettersTo,omitzero"`

	// CopyPerRule, on a subscription or its topic, makes every matching rule
	// yield a message. Otherwise the rules without an action yield one together.
	CopyPerRule bool `json:"copyPerRule,omitempty"`

	// DropFilterErrors makes a subscription drop the copy for which a rule
	// failed, and not dead-letter it.
	DropFilterErrors bool `json:"dropFilterErrors,omitempty"`
	// Transient makes a subscription last only while a receiver is attached. It
	// waits a minute for the first, and 10 s between calls of Receive.
	Transient bool `json:"transient,omitempty"`

	// Capacity is the number of messages that a buffer holds: up to 10,000; 10.
	Capacity int `json:"capacity,omitempty"`

	// For hubs, which have no other setting but Status, Metadata and MaxMessageBytes (1 MiB).
	Partitions  int           `json:"partitions,omitempty"`  // fixed at creation: up to 32; 4
	Retention   time.Duration `json:"retention,omitempty"`   // at least 1 s; 7 days
	RetainBytes int64         `json:"retainBytes,omitempty"` // at least 1 MiB; unlimited

	// Azure's switches, which only read back, except that duplicates in a
	// partitioned entity must also have the same partition key.
	Partitioned         bool `json:"partitioned,omitempty"` // fixed at creation
	NoBatchedOperations bool `json:"noBatchedOperations,omitempty"`
	SupportOrdering     bool `json:"supportOrdering,omitempty"`
	Express             bool `json:"express,omitempty"`
}

// Resolve returns s as an entity of that kind would report it, or the reason
// why it would be refused.
func (s Settings) Resolve(kind Kind) (Settings, error) {
	r := Settings{
		Status: cmp.Or(s.Status, Active), TTL: s.TTL, Metadata: s.Metadata, AutoDelete: s.AutoDelete,
		NoBatchedOperations: s.NoBatchedOperations,
	}
	var problem error
	is := func(kinds ...Kind) bool { return slices.Contains(kinds, kind) }
	if is(Queue, Topic, Buffer) {
		r.MaxBytes = within(&problem, "size in bytes", cmp.Or(s.MaxBytes, 1<<30), 1<<10, 1<<50)
		r.MaxMessageBytes = within(&problem, "message size in bytes", cmp.Or(s.MaxMessageBytes, 256<<10), 1<<10, MaxMessageBytes)
	}
	if is(Queue, Topic) {
		r.DetectDuplicates, r.Partitioned, r.SupportOrdering, r.Express = s.DetectDuplicates, s.Partitioned, s.SupportOrdering, s.Express
		r.DuplicateWindow = within(&problem, "duplicate window", cmp.Or(s.DuplicateWindow, 10*time.Minute), 20*time.Second, 7*24*time.Hour)
	}
	if is(Queue, Subscription, Buffer) {
		r.Lock = withinLock(&problem, cmp.Or(s.Lock, time.Minute))
		r.MaxDeliveries = within(&problem, "number of deliveries", cmp.Or(s.MaxDeliveries, 10), 1, 1<<31-1)
		r.DeadLetterExpired = s.DeadLetterExpired
	}
	if is(Queue, Subscription) {
		r.Sessions, r.ForwardTo, r.ForwardDeadLettersTo = s.Sessions, s.ForwardTo, s.ForwardDeadLettersTo
	}
	switch kind {
	case Queue:
	case Topic:
		r.CopyPerRule = s.CopyPerRule
	case Subscription:
		r.CopyPerRule, r.DropFilterErrors, r.Transient = s.CopyPerRule, s.DropFilterErrors, s.Transient
	case Buffer:
		r.Capacity = within(&problem, "capacity", cmp.Or(s.Capacity, 10), 1, 10_000)
		r.AutoDelete = within(&problem, "lifetime", cmp.Or(s.AutoDelete, 5*time.Minute), time.Minute, 10*time.Minute)
	case Hub:
		r = s.resolveHub(&problem)
	default:
		return r, fault.New(fault.Invalid, "%.40q is not a kind of entity", kind)
	}
	return r, cmp.Or(problem, r.check(kind))
}

// within returns value, and sets problem if it is out of range.
func within[T cmp.Ordered](problem *error, what string, value, least, most T) T {
	if value < least || value > most {
		*problem = fault.New(fault.Invalid, "the %s cannot be %v; choose from %v to %v", what, value, least, most)
	}
	return value
}

func withinLock(problem *error, lock time.Duration) time.Duration {
	return within(problem, "lock duration", lock, time.Second, 5*time.Minute)
}

func (s *Settings) check(kind Kind) error {
	switch {
	case !s.Status.takesSends() && !s.Status.takesReceives() && s.Status != Disabled:
		return fault.New(fault.Invalid, "%.40q is not a status; choose Active, Disabled, SendDisabled or ReceiveDisabled", s.Status)
	case s.TTL != 0 && s.TTL < time.Millisecond:
		return fault.New(fault.Invalid, "the time to live cannot be %v; choose at least 1ms, or none", s.TTL)
	case kind != Buffer && s.AutoDelete != 0 && s.AutoDelete < 5*time.Minute:
		return fault.New(fault.Invalid, "the idle time before deletion cannot be %v; choose at least 5m, or none", s.AutoDelete)
	case max(len(s.Metadata), len(s.ForwardTo.Text), len(s.ForwardDeadLettersTo.Text)) > maxMetadataBytes:
		return fault.New(fault.Invalid, "the metadata or a forwarding address is longer than %d bytes; shorten it", maxMetadataBytes)
	case s.Sessions && !s.ForwardTo.IsZero():
		return fault.New(fault.Invalid, "a %s with sessions cannot forward; put the sessions on the target", kind)
	}
	return nil
}

// checkChange refuses a change of what is fixed at creation. Azure's clients
// know the first sentence of each error.
func (s *Settings) checkChange(kind Kind, next *Settings) error {
	const remedy = "Delete it and create it again."
	title := string(kind[0]-'a'+'A') + string(kind[1:])
	changed := func(property string) error {
		return fault.New(fault.Invalid, "The value for the %s property of an existing %s cannot be changed. %s", property, title, remedy)
	}
	switch {
	case s.Sessions != next.Sessions:
		return changed("RequiresSession")
	case s.Partitioned != next.Partitioned:
		return fault.New(fault.Invalid, "Partitioning cannot be changed for %s. %s", title, remedy)
	case s.Partitions != next.Partitions:
		return fault.New(fault.Invalid, "a hub's partitions are fixed, so that each key stays in its own. %s", remedy)
	case s.DetectDuplicates != next.DetectDuplicates:
		return changed("RequiresDuplicateDetection")
	}
	return nil
}
