package gate

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/strictjson"
	"example.com/halfway/internal/wire"
)

const (
	// MaxJSONBody bounds a request of the native API.
	MaxJSONBody = 1 << 20
	// maxStrangersJSON bounds one from a caller who has shown no key. It holds a token with room to spare.
	maxStrangersJSON = 16 << 10
	jsonTimeout      = time.Minute
)

// ReadBy runs read, which takes a request's body, under a deadline.
func ReadBy(w http.ResponseWriter, deadline time.Time, read func() error) error {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(deadline)
	err := read()
	if err == nil {
		_ = control.SetReadDeadline(time.Time{}) // or it would cancel a request that takes long to serve
	}
	return err
}

// ReadJSON decodes a request's body, refusing fields that T lacks.
func ReadJSON[T any](w http.ResponseWriter, r *http.Request) (value T, err error) {
	limit := int64(MaxJSONBody)
	if call := From(r); call != nil && call.Refusal != nil {
		limit = maxStrangersJSON
	}
	err = ReadBy(w, time.Now().Add(jsonTimeout), func() error { return strictjson.Decode(http.MaxBytesReader(w, r.Body, limit), &value) })
	if err == nil {
		return value, nil
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, fault.New(fault.TooLarge, "the request is larger than %d KiB; send less at once", limit>>10)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return value, fault.New(fault.Invalid, "the request's body did not arrive within %s; send it again", jsonTimeout)
	}
	return value, fault.New(fault.Invalid, "the request's JSON is not usable: %w", err)
}

// WriteJSON answers with value. It returns nil, for a Handler to return: once the
// answer has begun there is nobody to tell of a failure.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
	return nil
}

// WriteError answers with err as {"code":…,"message":…}.
func WriteError(w http.ResponseWriter, err error) {
	failure := fault.From(err)
	status := failure.Code.HTTPStatus()
	w.Header().Set(wire.ErrorHeader, string(failure.Code))
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", sas.Scheme)
	}
	_ = WriteJSON(w, status, failure)
}
