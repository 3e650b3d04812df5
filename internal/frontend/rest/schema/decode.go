package schema

import (
	"io"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// asEncodingJSON reads what encoding/json does, but in one pass where that takes two,
// and four times as fast. Messages spend most of their way through HTTP here.
func asEncodingJSON() json.Options {
	return json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
}

// ReadArray reads an answer of messages or events.
func ReadArray[T Message | Event](answer io.Reader) (all []T, err error) {
	if err := json.UnmarshalRead(answer, &all, asEncodingJSON()); err != nil {
		return nil, err
	}
	return all, nil
}
