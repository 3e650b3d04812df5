package amqp

import (
	"errors"
	"fmt"
	"strings"

	"example.com/halfway/internal/amqp/codec"
)

// Conditions that the specification defines.
const (
	InternalError         = "amqp:internal-error"
	NotFound              = "amqp:not-found"
	UnauthorizedAccess    = "amqp:unauthorized-access"
	DecodeError           = "amqp:decode-error"
	ResourceLimitExceeded = "amqp:resource-limit-exceeded"
	NotAllowed            = "amqp:not-allowed"
	NotImplemented        = "amqp:not-implemented"
	IllegalState          = "amqp:illegal-state"
	FrameSizeTooSmall     = "amqp:frame-size-too-small"
	ConnectionForced      = "amqp:connection:forced"
	FramingError          = "amqp:connection:framing-error"
	HandleInUse           = "amqp:session:handle-in-use"
	UnattachedHandle      = "amqp:session:unattached-handle"
	DetachForced          = "amqp:link:detach-forced"
	TransferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   = "amqp:link:message-size-exceeded"
	LinkStolen            = "amqp:link:stolen"
	UnknownTransaction    = "amqp:transaction:unknown-id"
	TransactionRollback   = "amqp:transaction:rollback"
)

// maxDescription keeps a frame that carries an error within the 512 bytes that every peer takes.
const maxDescription = 380

// Error is an error as it crosses the wire.
type Error struct {
	Condition   string
	Description string
	Info        codec.Value // a map, or null
}

// Errorf returns an error with a formatted description.
func Errorf(condition, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Condition + ": " + e.Description }

// AsError returns the Error in err's chain, or one with the given condition and err's text.
func AsError(err error, condition string) *Error {
	if e, ok := errors.AsType[*Error](err); ok || err == nil {
		return e
	}
	return &Error{Condition: condition, Description: err.Error()}
}

func (e *Error) write(w *codec.Writer) {
	if e == nil {
		w.Null()
		return
	}
	list := w.Composite(typeError)
	w.Symbol(e.Condition)
	w.String(strings.ToValidUTF8(e.Description[:min(len(e.Description), maxDescription)], ""))
	w.Value(e.Info)
	w.End(list)
}

func readError(v codec.Value) (*Error, error) {
	if v.IsNull() {
		return nil, nil
	}
	_, list := describe(v)
	fields := list.Items()
	e := &Error{Condition: fields.Text(), Description: fields.Text(), Info: fields.Typed(codec.Map)}
	return e, errors.Join(fields.Err(), e.Info.Validate())
}
