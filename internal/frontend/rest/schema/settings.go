package schema

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/halfway/internal/fault"
)

// Settings are an entity's. A nil field is one that was not given. The tags name
// each setting in JSON, on the command line and in Azure's XML, and say which
// kinds have it and whether it is fixed at creation.
type Settings struct {
	Lock                   *Duration `json:"lock,omitempty" flag:"lock" atom:"LockDuration" for:"queue subscription buffer" help:"how long a receiver holds a message or a session"`
	MaxDeliveries          *int      `json:"maxDeliveries,omitempty" flag:"max-deliveries" atom:"MaxDeliveryCount" for:"queue subscription buffer" help:"deliveries before a message is dead-lettered"`
	Sessions               *bool     `json:"sessions,omitempty" flag:"sessions" atom:"RequiresSession" for:"queue subscription" fixed:"yes" help:"give each session's messages, in order, to one receiver at a time"`
	TTL                    *Duration `json:"ttl,omitempty" flag:"ttl" atom:"DefaultMessageTimeToLive" for:"queue topic subscription buffer" help:"the longest that a message lives"`
	DeadLetterExpired      *bool     `json:"deadLetterExpired,omitempty" flag:"dead-letter-expired" atom:"DeadLetteringOnMessageExpiration" for:"queue subscription" help:"dead-letter expired messages instead of dropping them"`
	DeadLetterFilterErrors *bool     `json:"deadLetterFilterErrors,omitempty" flag:"dead-letter-filter-errors" atom:"DeadLetteringOnFilterEvaluationExceptions" for:"subscription" help:"dead-letter a message on which a rule fails instead of dropping it"`
	DetectDuplicates       *bool     `json:"detectDuplicates,omitempty" flag:"detect-duplicates" atom:"RequiresDuplicateDetection" for:"queue topic" fixed:"yes" help:"drop a message whose id was seen within the duplicate window"`
	DuplicateWindow        *Duration `json:"duplicateWindow,omitempty" flag:"duplicate-window" atom:"DuplicateDetectionHistoryTimeWindow" for:"queue topic" help:"how long a message's id is remembered"`
	MaxSize                *Size     `json:"maxSize,omitempty" flag:"max-size" atom:"MaxSizeInMegabytes" for:"queue topic" help:"the most that all messages may take"`
	MaxMessageSize         *Size     `json:"maxMessageSize,omitempty" flag:"max-message-size" atom:"MaxMessageSizeInKilobytes" for:"queue topic buffer hub" help:"the largest message, up to 100MiB"`
	ForwardTo              *string   `json:"forwardTo,omitempty" flag:"forward-to" atom:"ForwardTo" for:"queue subscription" help:"the queue or topic that gets every message"`
	ForwardDeadLettersTo   *string   `json:"forwardDeadLettersTo,omitempty" flag:"forward-dead-letters-to" atom:"ForwardDeadLetteredMessagesTo" for:"queue subscription" help:"the queue or topic that gets the dead letters"`
	AutoDelete             *Duration `json:"autoDelete,omitempty" flag:"auto-delete" atom:"AutoDeleteOnIdle" for:"queue topic subscription" help:"delete it, with its messages, once idle for this long"`
	Status                 *Status   `json:"status,omitempty" flag:"status" atom:"Status" for:"queue topic subscription hub" help:"active, disabled, send-disabled or receive-disabled"`
	Metadata               *string   `json:"metadata,omitempty" flag:"metadata" atom:"UserMetadata" for:"queue topic subscription hub" help:"a note of your own"`
	CopyPerRule            *bool     `json:"copyPerRule,omitempty" flag:"copy-per-rule" for:"topic subscription" help:"make every matching rule yield a message, even one with no action"`
	Temporary              *bool     `json:"temporary,omitempty" flag:"temporary" for:"subscription" fixed:"yes" help:"delete it when its last receiver has gone"`
	Capacity               *int      `json:"capacity,omitempty" flag:"capacity" atom:"MaxMessageCount" for:"buffer" help:"the most messages that it holds"`
	Lifetime               *Duration `json:"lifetime,omitempty" flag:"lifetime" atom:"ExpiresAfter" for:"buffer" help:"how long it lasts after the last poll, from 1m to 10m"`
	Partitions             *int      `json:"partitions,omitempty" flag:"partitions" atom:"PartitionCount" for:"hub" fixed:"yes" help:"how many ordered logs it has, up to 32"`
	Retention              *Duration `json:"retention,omitempty" flag:"retention" for:"hub" help:"how long an event is kept"`
	RetentionSize          *Size     `json:"retentionSize,omitempty" flag:"retention-size" for:"hub" help:"the size beyond which the oldest events go early"`

	// Azure's clients set these and expect them back.
	Partitioned       *bool `json:"partitioned,omitempty" atom:"EnablePartitioning" for:"queue topic" fixed:"yes"`
	BatchedOperations *bool `json:"batchedOperations,omitempty" atom:"EnableBatchedOperations" for:"queue topic subscription"`
	SupportOrdering   *bool `json:"supportOrdering,omitempty" atom:"SupportOrdering" for:"queue topic"`
	Express           *bool `json:"express,omitempty" atom:"EnableExpress" for:"queue topic"`
}

// Field is one field of a Settings, through which it can be read and set.
type Field struct {
	Name, Flag, Atom, Help string
	Fixed                  bool

	kinds   []string
	pointer reflect.Value
}

// fieldTags remembers the tags of Settings, which never change.
var fieldTags = sync.OnceValue(func() (fields []Field) {
	for field := range reflect.TypeFor[Settings]().Fields() {
		tag := field.Tag.Get
		name, _, _ := strings.Cut(tag("json"), ",")
		fields = append(fields, Field{
			Name: name, Flag: tag("flag"), Atom: tag("atom"), Help: tag("help"), Fixed: tag("fixed") != "", kinds: strings.Fields(tag("for")),
		})
	}
	return fields
})

// Fields returns all fields of s, in order.
func (s *Settings) Fields() []Field {
	fields, values := slices.Clone(fieldTags()), reflect.ValueOf(s).Elem()
	for i := range fields {
		fields[i].pointer = values.Field(i)
	}
	return fields
}

// FieldsOf returns the fields of s that a kind of entity has.
func (s *Settings) FieldsOf(kind Kind) []Field {
	return slices.DeleteFunc(s.Fields(), func(f Field) bool { return !f.AppliesTo(kind) })
}

// With returns s with each setting that changes gives.
func (s Settings) With(changes Settings) Settings {
	fields := s.Fields()
	for i, change := range changes.Fields() {
		if change.IsSet() {
			fields[i].pointer.Set(change.pointer)
		}
	}
	return s
}

// Except returns the settings of s that base lacks, or has with another value.
func (s Settings) Except(base Settings) Settings {
	fields := s.Fields()
	for i, other := range base.Fields() {
		if other.IsSet() && fields[i].IsSet() && fields[i].pointer.Elem().Equal(other.pointer.Elem()) {
			fields[i].Clear()
		}
	}
	return s
}

// Given returns the fields that are set.
func (s *Settings) Given() []Field {
	return slices.DeleteFunc(s.Fields(), func(f Field) bool { return !f.IsSet() })
}

// AppliesTo reports whether a kind of entity has the setting.
func (f Field) AppliesTo(kind Kind) bool {
	return slices.Contains(f.kinds, string(kind))
}

// IsSet reports whether the setting was given.
func (f Field) IsSet() bool { return !f.pointer.IsNil() }

// IsZeroAmount reports whether the setting is a count, a size or a duration of zero.
func (f Field) IsZeroAmount() bool {
	return f.IsSet() && f.pointer.Elem().CanInt() && f.pointer.Elem().IsZero()
}

// Clear makes the setting one that was not given.
func (f Field) Clear() { f.pointer.SetZero() }

// Type is bool, int, string, duration, size or status.
func (f Field) Type() string { return strings.ToLower(f.pointer.Type().Elem().Name()) }

// String returns what Set reads, or nothing if the setting was not given.
func (f Field) String() string {
	if !f.IsSet() {
		return ""
	}
	return fmt.Sprint(f.pointer.Elem())
}

// Set reads the setting from text. With Type and String, it makes Field a flag.
func (f Field) Set(text string) (err error) {
	value := reflect.New(f.pointer.Type().Elem())
	switch target := value.Interface().(type) {
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	case *string:
		*target = text
	case *bool:
		if *target, err = strconv.ParseBool(strings.TrimSpace(text)); err != nil {
			err = fault.New(fault.Invalid, "%.40q is neither true nor false", text)
		}
	case *int:
		if *target, err = strconv.Atoi(strings.TrimSpace(text)); err != nil {
			err = fault.New(fault.Invalid, "%.40q is not a whole number", text)
		}
	}
	if err == nil {
		f.pointer.Set(value)
	}
	return err
}

// Status says whether an entity takes and gives messages.
type Status string

// The statuses.
const (
	Active          Status = "active"
	Disabled        Status = "disabled"
	SendDisabled    Status = "send-disabled"
	ReceiveDisabled Status = "receive-disabled"
)

// Azure returns the status as Azure spells it.
func (s Status) Azure() string {
	words := strings.Split(string(s), "-")
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

// UnmarshalText reads either spelling.
func (s *Status) UnmarshalText(text []byte) error {
	for _, known := range [...]Status{Active, Disabled, SendDisabled, ReceiveDisabled} {
		if given := strings.TrimSpace(string(text)); strings.EqualFold(given, string(known)) || strings.EqualFold(given, known.Azure()) {
			*s = known
			return nil
		}
	}
	return fault.New(fault.Invalid, "%.40q is not a status; choose from active, disabled, send-disabled and receive-disabled", text)
}
