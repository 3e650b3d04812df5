package amqp

import (
	"errors"

	"example.com/halfway/internal/amqp/codec"
)

// Outcome is what became of a delivery.
type Outcome uint8

// The outcomes. The zero Outcome is that of a delivery still in progress.
const (
	Accepted Outcome = typeAccepted
	Rejected Outcome = typeRejected
	Released Outcome = typeReleased
	Modified Outcome = typeModified
	Declared Outcome = typeDeclared // the answer to a declare; Transaction is the new id
)

// State is the state of a delivery. One that was read borrows its frame's bytes.
type State struct {
	Outcome Outcome
	// Transaction is the id of the transaction on which the outcome depends, or nil.
	Transaction []byte

	Error *Error // of Rejected

	DeliveryFailed, UndeliverableHere bool        // of Modified
	Annotations                       codec.Value // of Modified: a map, or null
}

// Verdict returns Accepted for nil and Rejected for an error.
func Verdict(err *Error) State {
	if err != nil {
		return State{Outcome: Rejected, Error: err}
	}
	return State{Outcome: Accepted}
}

func (s *State) read(v codec.Value) (err error) {
	if v.IsNull() {
		return nil
	}
	descriptor, list := describe(v)
	fields := list.Items()
	switch descriptor {
	case typeReceived:
	case typeAccepted, typeReleased:
		s.Outcome = Outcome(descriptor)
	case typeRejected:
		s.Outcome = Rejected
		s.Error, err = readError(fields.Next())
	case typeModified:
		s.Outcome, s.DeliveryFailed, s.UndeliverableHere = Modified, fields.Bool(), fields.Bool()
		s.Annotations = fields.Typed(codec.Map)
		err = s.Annotations.Validate()
	case typeTransactional:
		id := fields.Typed(codec.Binary).Bytes()
		if id == nil || s.Transaction != nil {
			return codec.ErrType
		}
		s.Transaction = id
		err = s.read(fields.Next())
	default:
		return errors.New("a delivery has a state that AMQP 1.0 does not define")
	}
	if err != nil {
		return err
	}
	return fields.Err()
}

func (s *State) write(w *codec.Writer) {
	if s.Transaction == nil || s.Outcome == Declared {
		s.writeOutcome(w)
		return
	}
	list := w.Composite(typeTransactional)
	w.Binary(s.Transaction)
	s.writeOutcome(w)
	w.End(list)
}

func (s *State) writeOutcome(w *codec.Writer) {
	if s.Outcome == 0 {
		w.Null()
		return
	}
	list := w.Composite(uint64(s.Outcome))
	switch s.Outcome {
	case Rejected:
		s.Error.write(w)
	case Modified:
		w.Bool(s.DeliveryFailed)
		w.Bool(s.UndeliverableHere)
		w.Value(s.Annotations)
	case Declared:
		w.Binary(s.Transaction)
	case Accepted, Released:
	}
	w.End(list)
}

// Control is a message to a transaction coordinator.
type Control struct {
	// Transaction is the id to discharge, or nil to declare a transaction.
	Transaction []byte
	Fail        bool // roll back
}

// ParseControl reads a declare or a discharge.
func ParseControl(payload []byte) (Control, error) {
	var m Message
	if err := m.Parse(payload); err != nil {
		return Control{}, err
	}
	descriptor, list := describe(m.Value)
	fields := list.Items()
	switch descriptor {
	case typeDeclare:
		if !fields.Next().IsNull() {
			return Control{}, Errorf(NotImplemented, "distributed transactions are not supported; declare a local one")
		}
		return Control{}, nil
	case typeDischarge:
		if c := (Control{fields.Typed(codec.Binary).Bytes(), fields.Bool()}); c.Transaction != nil && fields.Err() == nil {
			return c, nil
		}
	}
	return Control{}, Errorf(DecodeError, "a coordinator takes only a declare or a discharge with an id")
}
