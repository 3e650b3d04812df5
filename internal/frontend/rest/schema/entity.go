// Package schema is the JSON form of entities, rules and messages, which the
// HTTP API, the command line and the files of apply and export all use.
package schema

import (
	"strings"
	"time"

	"example.com/halfway/internal/wire"
)

// Kind is the kind of an entity.
type Kind = wire.Kind

// The kinds. A subscription lives beneath its topic, at TOPIC/subscriptions/NAME.
const (
	Queue             = wire.KindQueue
	Topic             = wire.KindTopic
	Buffer            = wire.KindBuffer
	Hub               = wire.KindHub
	Subscription Kind = "subscription"
)

// Kinds lists every kind of entity.
func Kinds() []Kind { return []Kind{Queue, Topic, Subscription, Buffer, Hub} }

// Addresses of the JSON API. The first two are followed by an entity's path.
const (
	EntitiesPath = wire.APIPrefix + "entities"
	RulesPath    = wire.APIPrefix + "rules"
	TrialPath    = wire.APIPrefix + "rule-trial"
	ApplyPath    = wire.APIPrefix + "apply"
	ExportPath   = wire.APIPrefix + "export"
)

// Definition is what makes an entity.
type Definition struct {
	Kind Kind   `json:"kind"`
	Path string `json:"path"`
	Settings
	// Rules are a subscription's. Nil gives a new one a rule that matches
	// everything, and leaves those of an existing one alone.
	Rules []Rule `json:"rules,omitzero"`
}

// Entity is an entity as it is now, with every setting that its kind has.
type Entity struct {
	Definition
	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
	Accessed time.Time `json:"accessed,omitzero"`
	Counts   Counts    `json:"counts"`
	Hub      *HubState `json:"hub,omitempty"`
}

// Counts are an entity's live figures.
type Counts struct {
	Active              int64 `json:"active"` // locked and deferred messages included
	Locked              int64 `json:"locked"`
	Deferred            int64 `json:"deferred"`
	Scheduled           int64 `json:"scheduled"`
	DeadLetters         int64 `json:"deadLetters"`
	Transfer            int64 `json:"transfer"` // waiting to be forwarded
	TransferDeadLetters int64 `json:"transferDeadLetters"`
	Bytes               int64 `json:"bytes"`

	Receivers int64     `json:"receivers,omitempty"`
	Sessions  int64     `json:"sessions,omitempty"`
	Oldest    time.Time `json:"oldest,omitzero"` // when the next message for a receiver was enqueued

	Subscriptions      int64 `json:"subscriptions,omitempty"`
	SQLFilters         int64 `json:"sqlFilters,omitempty"`
	CorrelationFilters int64 `json:"correlationFilters,omitempty"`
}

// Messages is the number of messages in any state.
func (c Counts) Messages() int64 {
	return c.Active + c.Scheduled + c.DeadLetters + c.Transfer + c.TransferDeadLetters
}

// Figure is one of an entity's counts, with its name for people.
type Figure struct {
	Label string
	Value int64
}

// Figures returns the counts that mean something for a kind of entity.
func (c Counts) Figures(kind Kind) []Figure {
	switch kind {
	case Topic:
		return []Figure{{"subscriptions", c.Subscriptions}, {"scheduled", c.Scheduled}, {"bytes", c.Bytes}}
	case Hub:
		return []Figure{{"events", c.Active}, {"readers", c.Receivers}, {"bytes", c.Bytes}}
	case Buffer:
		return []Figure{{"active", c.Active}, {"locked", c.Locked}, {"bytes", c.Bytes}}
	default:
		return []Figure{
			{"active", c.Active}, {"locked", c.Locked}, {"deferred", c.Deferred}, {"scheduled", c.Scheduled},
			{"dead-letters", c.DeadLetters}, {"transfer-dead-letters", c.TransferDeadLetters}, {"bytes", c.Bytes},
		}
	}
}

// Change is one step that apply took, or would take.
type Change struct {
	Action   string   `json:"action"` // create or update
	Kind     Kind     `json:"kind"`
	Path     string   `json:"path"`
	Settings []string `json:"settings,omitempty"` // those that an update changes, and "rules"
}

// Moved is the answer to a purge or a resubmission.
type Moved struct {
	Messages int `json:"messages"`
	// Before is the cut-off that was used, for the request that goes on with the work.
	Before time.Time `json:"before,omitzero"`
}

// Session is a lock on a session.
type Session struct {
	ID          string `json:"SessionId"`
	LockToken   string
	LockedUntil Time `json:"LockedUntilUtc"`
}

// SubscriptionPath returns where a topic's subscription lives.
func SubscriptionPath(topic, name string) string { return topic + "/subscriptions/" + name }

// CutSubscription divides a path that has the form of a subscription's.
func CutSubscription(path string) (topic, name string, ok bool) {
	segments := strings.Split(strings.Trim(path, "/"), "/")
	last := len(segments) - 1
	if last < 2 || !strings.EqualFold(segments[last-1], "subscriptions") {
		return "", "", false
	}
	return strings.Join(segments[:last-1], "/"), segments[last], true
}
