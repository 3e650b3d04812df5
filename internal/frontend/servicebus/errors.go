package servicebus

import (
	"errors"
	"net/http"

	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
)

const (
	serverBusy    = "com.microsoft:server-busy"
	argumentError = "com.microsoft:argument-error"
)

// azureError is how Azure reports a kind of fault.
type azureError struct {
	condition string
	status    int
}

func azureErrorOf(code fault.Code) azureError {
	switch code {
	case fault.Invalid:
		return azureError{argumentError, http.StatusBadRequest}
	case fault.NotAllowed:
		return azureError{amqp.NotAllowed, http.StatusBadRequest}
	case fault.Unauthorized, fault.Expired, fault.Forbidden:
		return azureError{amqp.UnauthorizedAccess, http.StatusUnauthorized}
	case fault.NotFound:
		return azureError{amqp.NotFound, http.StatusNotFound}
	case fault.MessageNotFound:
		return azureError{"com.microsoft:message-not-found", http.StatusNotFound}
	case fault.Conflict:
		return azureError{"com.microsoft:entity-already-exists", http.StatusConflict}
	case fault.TooLarge:
		return azureError{amqp.MessageSizeExceeded, http.StatusForbidden}
	case fault.Quota:
		return azureError{amqp.ResourceLimitExceeded, http.StatusForbidden}
	case fault.Disabled:
		return azureError{"com.microsoft:entity-disabled", http.StatusForbidden}
	case fault.LockLost:
		return azureError{"com.microsoft:message-lock-lost", http.StatusGone}
	case fault.SessionLockLost:
		return azureError{"com.microsoft:session-lock-lost", http.StatusGone}
	case fault.SessionUnavailable:
		return azureError{"com.microsoft:session-cannot-be-locked", http.StatusGone}
	case fault.Stolen:
		return azureError{amqp.LinkStolen, http.StatusGone}
	case fault.Timeout:
		return azureError{"com.microsoft:timeout", http.StatusRequestTimeout}
	case fault.Busy, fault.Unavailable:
		return azureError{serverBusy, http.StatusServiceUnavailable}
	default:
		return azureError{amqp.InternalError, http.StatusInternalServerError}
	}
}

// translate returns err as Azure would report it, and its status in a reply.
func translate(err error) (*amqp.Error, int) {
	if own, ok := errors.AsType[*amqp.Error](err); ok {
		return own, http.StatusBadRequest
	}
	known := azureErrorOf(fault.CodeOf(err))
	return &amqp.Error{Condition: known.condition, Description: err.Error()}, known.status
}

// WireError returns err, or nil, as a link or a delivery reports it. Bad input is
// "not allowed" here, which unlike an argument error no SDK retries.
func WireError(err error) *amqp.Error {
	if err == nil {
		return nil
	}
	e, _ := translate(err)
	if e.Condition == argumentError {
		e.Condition = amqp.NotAllowed
	}
	return e
}

// DetachError is WireError for a link that has been attached. After "busy" some
// clients would try again on the link that has gone.
func DetachError(err error) *amqp.Error {
	e := WireError(err)
	if fault.Retryable(err) {
		e.Condition = amqp.DetachForced
	}
	return e
}

func errNoMemory() error {
	return fault.New(fault.Busy, "the namespace's connections take their limit of %d bytes of memory; close some, and try again", maxMemory)
}
