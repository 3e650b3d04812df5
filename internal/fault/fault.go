// Package fault is the one catalogue of errors that cross a package or the
// network. Each front end maps a Code to its own protocol; none matches on text.
package fault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// Code is a kind of failure. It is an error itself, so that callers can write
// errors.Is(err, fault.NotFound). Its text is part of the native API.
type Code string

// The codes. Unavailable, Busy and Timeout are worth retrying unchanged.
const (
	Invalid      Code = "invalid"
	Unauthorized Code = "unauthorized" // no key, or a wrong or revoked one
	Expired      Code = "expired"      // the key or its token has run out
	Forbidden    Code = "forbidden"    // a good key without the right or the path
	NotFound     Code = "not-found"
	Conflict     Code = "conflict"
	TooLarge     Code = "too-large"
	Quota        Code = "quota"
	Busy         Code = "busy"
	Timeout      Code = "timeout"
	Unavailable  Code = "unavailable"
	Internal     Code = "internal"

	NoListener    Code = "no-listener"
	TargetRefused Code = "target-refused"

	Disabled           Code = "disabled"
	NotAllowed         Code = "not-allowed" // the entity's settings rule the operation out
	MessageNotFound    Code = "message-not-found"
	LockLost           Code = "lock-lost"
	SessionLockLost    Code = "session-lock-lost"
	SessionUnavailable Code = "session-unavailable"
	Stolen             Code = "stolen" // a reader with a higher epoch has the partition
)

func (c Code) Error() string { return string(c) }

// HTTPStatus is the status with which the native API reports c.
func (c Code) HTTPStatus() int {
	switch c {
	case Invalid, NotAllowed:
		return http.StatusBadRequest
	case Unauthorized, Expired:
		return http.StatusUnauthorized
	case Forbidden, Quota, Disabled:
		return http.StatusForbidden
	case NotFound, MessageNotFound:
		return http.StatusNotFound
	case Conflict, SessionUnavailable, Stolen:
		return http.StatusConflict
	case LockLost, SessionLockLost:
		return http.StatusGone
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	case Busy:
		return http.StatusTooManyRequests
	case NoListener, TargetRefused:
		return http.StatusBadGateway
	case Unavailable:
		return http.StatusServiceUnavailable
	case Timeout:
		return http.StatusGatewayTimeout
	default:
		return http.StatusInternalServerError
	}
}

// Error is a Code with a message for people: the cause, then the remedy.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	cause   error
}

// New formats a message as fmt.Errorf does, %w included.
func New(code Code, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: cause.Error(), cause: errors.Unwrap(cause)}
}

func (e *Error) Error() string { return e.Message }

// Is reports whether target is e's code.
func (e *Error) Is(target error) bool { return target == e.Code }

func (e *Error) Unwrap() error { return e.cause }

// CodeOf returns the outermost code in err's chain, or Internal.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Timeout
	}
	return Internal
}

// From returns err in the form that is sent to a peer, or nil for nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Code: CodeOf(err), Message: err.Error()}
}

// Refused reports whether err is about the caller's key or its rights.
func Refused(err error) bool {
	code := CodeOf(err)
	return code == Unauthorized || code == Expired || code == Forbidden
}

// Retryable reports whether the same request may succeed later.
func Retryable(err error) bool {
	code := CodeOf(err)
	return code == Unavailable || code == Busy || code == Timeout
}
