package rest

import (
	"bytes"
	"io"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
)

// withBody calls use with the request's body, which is what: a message, say. room is as in message.Message.
func (x *request) withBody(what string, limit int64, use func(body, room []byte) error) error {
	declared := x.r.ContentLength
	// A body of unknown length is taken for a small one until it proves otherwise.
	sizes := []int64{min(limit, smallBody), limit}
	if declared >= 0 {
		sizes = []int64{declared}
	}
	var body, room []byte
	for _, size := range sizes {
		if size > limit || int64(len(body)) > size {
			break
		}
		budget, lead := x.tenant.small, 0
		if size > smallBody {
			budget, lead = x.tenant.large, broker.MaxHeaderBytes
		}
		if err := x.tenant.acquire(x.r.Context(), budget, size); err != nil {
			return err
		}
		err := gate.ReadBy(x.w, transferDeadline(size), func() (err error) {
			if declared >= 0 {
				room = make([]byte, int64(lead)+size)
				_, err = io.ReadFull(x.r.Body, room[lead:])
			} else {
				rest := io.LimitReader(x.r.Body, size+1-int64(len(body)))
				room, err = io.ReadAll(io.MultiReader(bytes.NewReader(make([]byte, lead)), bytes.NewReader(body), rest))
			}
			body = room[lead:]
			return err
		})
		if length := int64(len(body)); err == nil && length <= size {
			budget.Release(size - length)
			defer budget.Release(length)
			return use(body, room)
		}
		if budget.Release(size); err != nil {
			return fault.New(fault.Invalid, "the %s did not arrive whole: %w", what, err)
		}
	}
	remedy := "send less, or raise its --max-message-size"
	if what == "batch" {
		remedy = "send fewer messages at once"
	}
	return fault.New(fault.TooLarge, "the %s is larger than the %s that %s takes; %s", what, schema.Size(limit), x.path, remedy)
}
