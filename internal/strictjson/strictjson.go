// Package strictjson reads JSON that a user wrote, of which no part may be lost in silence.
package strictjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// Decode reads r to its end, as one value that has no field which T lacks.
func Decode[T any](r io.Reader, into *T) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return reworded(err)
	}
	_, err := decoder.Token()
	if _, syntax := errors.AsType[*json.SyntaxError](err); err == nil || syntax {
		return errors.New("more follows the first JSON value; give just one")
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// reworded says what a field takes, without Go's names for things.
func reworded(err error) error {
	mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok || mistyped.Field == "" {
		return err
	}
	wanted := "another kind of value"
	switch kind := mistyped.Type.Kind(); {
	case kind == reflect.Bool:
		wanted = "true or false, without quotes"
	case mistyped.Type.PkgPath() == "" && reflect.Int <= kind && kind <= reflect.Uint64:
		wanted = "a whole number, without quotes or a point"
	case kind == reflect.String:
		wanted = "text in quotes"
	}
	return fmt.Errorf("%q cannot be this %s; write %s", mistyped.Field[strings.LastIndexByte(mistyped.Field, '.')+1:], mistyped.Value, wanted)
}
