package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/strictjson"
	"example.com/halfway/internal/textfile"
)

// Manifest is the file that export writes and apply reads.
type Manifest struct {
	Entities []Definition `json:"entities"`
}

// ReadManifest reads a manifest, or the Config.json of Microsoft's emulator.
func ReadManifest(r io.Reader) (Manifest, error) {
	text, err := textfile.ReadAll(r)
	if err != nil {
		return Manifest{}, err
	}
	var file struct {
		Entities   []json.RawMessage
		UserConfig *emulatorConfig
	}
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return Manifest{}, notJSON(text, err)
	}
	switch {
	case file.UserConfig != nil:
		return file.UserConfig.manifest()
	case file.Entities == nil:
		return Manifest{}, fault.New(fault.Invalid, `the file has neither "entities" nor the emulator's "UserConfig"; for an example, run: halfway export`)
	}
	manifest := Manifest{make([]Definition, len(file.Entities))}
	for i, raw := range file.Entities {
		definition := &manifest.Entities[i]
		if err := strictjson.Decode(bytes.NewReader(raw), definition); err != nil {
			return Manifest{}, fault.New(fault.Invalid, "entity %d, %.80q: %w", i+1, definition.Path, err)
		}
		definition.Kind = Kind(strings.ToLower(string(definition.Kind)))
	}
	return manifest, nil
}

func notJSON(text string, err error) error {
	offset := int64(-1)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mistyped.Offset
	}
	if offset < 0 || offset > int64(len(text)) {
		return fault.New(fault.Invalid, "the file is not usable: %w", err)
	}
	return fault.New(fault.Invalid, "line %d is not usable JSON: %w", 1+strings.Count(text[:offset], "\n"), err)
}
